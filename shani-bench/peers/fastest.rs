/// The seconds of one repeat in the fastest round, as shani's own figures are taken.
fn fastest(rounds: u32, repeats: u32, mut work: impl FnMut()) -> f64 {
    let round = |_| {
        let start = std::time::Instant::now();
        (0..repeats).for_each(|_| work());
        start.elapsed().as_secs_f64() / f64::from(repeats)
    };
    (0..rounds).map(round).fold(f64::INFINITY, f64::min)
}
