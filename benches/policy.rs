//! The cost of one policy decision as the policy grows. `benches/peers/policy` has the peers.

use std::{fmt::Write, hint::black_box, time::Instant};

use shani_core::{
    canonical::Value,
    declaration::{BlastRadius, Declaration},
    policy::{Facts, Policy},
};

/// Rules over different tools, each with one condition.
fn policy_text(rules: usize) -> String {
    (0..rules).fold("agents.bench.granted_dsal = 3\n".to_owned(), |mut text, n| {
        let rule = format!("name = 'r{n}'\ntool = 'tool_{n}'\nwhen = 'args.amount > 100'");
        writeln!(text, "[[rules]]\n{rule}\nmin_dsal = 2").unwrap();
        text
    })
}

/// The fastest of many short rounds, which other load on the machine disturbs least.
fn microseconds(repeats: u32, mut work: impl FnMut()) -> f64 {
    let round = |_| {
        let start = Instant::now();
        (0..repeats).for_each(|_| work());
        start.elapsed().as_secs_f64() * 1e6 / f64::from(repeats)
    };
    (0..50).map(round).fold(f64::INFINITY, f64::min)
}

fn main() {
    let arguments = r#"{"amount": 250, "currency": "EUR", "order": "o-1", "reason": "damaged"}"#;
    let arguments = Value::parse(arguments).unwrap();
    let mut smallest = None;
    println!("{:>6} {:>12} {:>12} {:>10}", "rules", "decision", "against 10", "parsing");
    for rules in [10, 1_000, 10_000] {
        let text = policy_text(rules);
        let parsing = microseconds(1, || drop(black_box(Policy::parse(&text, "bench")))) / 1e3;
        let policy = Policy::parse(&text, "bench").unwrap();
        let tool = Declaration::new(format!("tool_{}", rules / 2), BlastRadius::Limited);
        let facts = Facts::new("bench", &tool, &arguments);
        assert_eq!(policy.decide(&facts).outcome.unwrap().level, 2);

        let decision = microseconds(2_000, || drop(black_box(policy.decide(black_box(&facts)))));
        let growth = decision / *smallest.get_or_insert(decision);
        println!("{rules:>6} {decision:>9.2} µs {growth:>11.2}× {parsing:>7.2} ms");
    }
}
