//! The cost of a guarded call, how a diff grows with its specs, and a diff beside oasdiff.
//!
//! `cargo bench --bench contracts -- OLD NEW [OLD NEW ...]` adds the comparison with oasdiff on
//! those pairs. It needs `oasdiff` and GNU `time` on the `PATH`.

use std::{
    env,
    hint::black_box,
    io,
    process::{Command, Stdio},
    time::Instant,
};

use serde_json::{Map, Value, json};
use shani::{
    Error,
    contract::{Contract, LiveContract, Spec},
    contract_guard,
    testing::TestGate,
};

/// Makes this program do what `shani diff --format json` does, so that it can be measured whole.
const AS_DIFF: &str = "diff";

fn main() {
    let arguments: Vec<_> = env::args().skip(1).filter(|each| each != "--bench").collect();
    if let [mode, old, new] = &arguments[..]
        && mode == AS_DIFF
    {
        let verdict = Contract::open(old).unwrap().compare(&Contract::open(new).unwrap()).unwrap();
        return serde_json::to_writer(io::BufWriter::new(io::stdout()), &verdict).unwrap();
    }
    guarded_calls();
    growth();
    arguments.chunks_exact(2).for_each(|pair| beside_oasdiff(&pair[0], &pair[1]));
}

/// The fastest of several rounds, which other load on the machine disturbs least.
fn seconds(rounds: u32, repeats: u32, mut work: impl FnMut()) -> f64 {
    let round = |_| {
        let start = Instant::now();
        (0..repeats).for_each(|_| work());
        start.elapsed().as_secs_f64() / f64::from(repeats)
    };
    (0..rounds).map(round).fold(f64::INFINITY, f64::min)
}

#[contract_guard(old, new)]
fn on_static(old: &'static str, new: &'static str) -> Result<(), Error> {
    Ok(())
}

#[contract_guard(old, new, strict, operation = "GET /things/0")]
fn on_any(old: &impl Spec, new: &impl Spec) -> Result<(), Error> {
    Ok(())
}

type Call<'a> = &'a dyn Fn() -> Result<(), Error>;

fn guarded_calls() {
    println!("{:<34} {:>8} {:>10} {:>12}", "guarded call", "spec", "no gate", "with a gate");
    let gate = TestGate::new();
    for size in [2, 2_000] {
        let text: &'static str = api(size, Layout::Separate, "string").leak();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let (parsed, live) =
            (Contract::parse(text).unwrap(), LiveContract::file(file.path()).start().unwrap());
        let owned = text.to_owned();
        let forms: [(&str, u32, Call<'_>); 4] = [
            ("&'static str", 20_000, &|| on_static(black_box(text), black_box(text))),
            ("Contract, one operation", 20_000, &|| on_any(black_box(&parsed), &parsed)),
            ("LiveContract, one operation", 20_000, &|| on_any(black_box(&parsed), &live)),
            ("String (hashed), one operation", 5, &|| on_any(black_box(&parsed), &owned)),
        ];
        for (form, repeats, call) in forms {
            let nanoseconds = || seconds(50, repeats, || call().unwrap()) * 1e9;
            let (alone, gated) = (nanoseconds(), gate.in_scope(nanoseconds));
            println!(
                "{form:<34} {:>5} KB {alone:>7.0} ns {gated:>9.0} ns",
                text.len().div_ceil(1000)
            );
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    /// An operation per schema, and each schema changes.
    Separate,
    /// An operation per schema, all in one cycle, and one schema changes.
    Cycle,
    /// One operation that returns any of the schemas, and each changes.
    Union,
}

fn api(size: usize, layout: Layout, changing_type: &str) -> String {
    let reference = |n: usize| json!({"$ref": format!("#/components/schemas/Thing{}", n % size)});
    let schema = |n: usize| {
        let mut fields: Map<_, _> =
            (0..8).map(|f| (format!("field{f}"), json!({"type": "string"}))).collect();
        fields.insert("kind".into(), json!({"const": format!("thing{n}")}));
        if let Layout::Cycle = layout {
            fields.insert("next".into(), reference(n + 1));
        }
        if n == 0 || !matches!(layout, Layout::Cycle) {
            fields["field0"]["type"] = changing_type.into();
        }
        (format!("Thing{n}"), json!({"type": "object", "required": ["kind"], "properties": fields}))
    };
    let path = |n: usize, schema: Value| {
        let response = json!({"content": {"application/json": {"schema": schema}}});
        (format!("/things/{n}"), json!({"get": {"responses": {"200": response}}}))
    };
    let paths: Map<_, _> = match layout {
        Layout::Union => [path(0, json!({"oneOf": Vec::from_iter((0..size).map(reference))}))]
            .into_iter()
            .collect(),
        _ => (0..size).map(|n| path(n, reference(n))).collect(),
    };
    let schemas: Map<_, _> = (0..size).map(schema).collect();
    json!({"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}).to_string()
}

fn growth() {
    println!("\n{:<10} {:>14} {:>14} {:>8}", "diff", "1,000 schemas", "10,000", "growth");
    for layout in [Layout::Separate, Layout::Cycle, Layout::Union] {
        let [small, large] = [1_000, 10_000].map(|size| {
            let (old, new) = (api(size, layout, "string"), api(size, layout, "integer"));
            seconds(5, 1, || {
                let verdict =
                    Contract::parse(&old).unwrap().compare(&Contract::parse(&new).unwrap());
                assert!(verdict.unwrap().should_block);
            })
        });
        let name = format!("{layout:?}");
        println!(
            "{name:<10} {:>11.1} ms {:>11.1} ms {:>7.1}×",
            small * 1e3,
            large * 1e3,
            large / small
        );
    }
}

/// CPU seconds per run and peak megabytes. `time` counts in hundredths, hence the loop.
fn usage(runs: u32, command: &[&str]) -> (f64, f64) {
    let script = format!(r#"for run in $(seq {runs}); do "$@" || exit; done"#);
    let mut time = Command::new("time");
    time.args(["-f", "%U %S %M", "sh", "-c", &script, "sh"]).args(command).stdout(Stdio::null());
    let output = time.output().expect("GNU time is on the PATH");
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed: {report}");
    let figures: Vec<f64> =
        report.lines().last().unwrap().split(' ').map(|each| each.parse().unwrap()).collect();
    ((figures[0] + figures[1]) / f64::from(runs), figures[2] / 1024.0)
}

fn beside_oasdiff(old: &str, new: &str) {
    let this = env::current_exe().unwrap();
    let ours = usage(10, &[this.to_str().unwrap(), AS_DIFF, old, new]);
    let theirs = usage(
        3,
        &["oasdiff", "breaking", "--allow-external-refs=false", "--format", "json", old, new],
    );
    println!("\n{old} to {new}");
    for (name, (cpu, memory)) in [("shani", ours), ("oasdiff", theirs)] {
        println!("{name:<10} {cpu:>7.3} s CPU {memory:>6.0} MB");
    }
    println!("{:<10} {:>7.1}× {:>11.1}×", "less by", theirs.0 / ours.0, theirs.1 / ours.1);
}
