//! What 200 governed functions, checked against 1,000 rules, add to `cargo check`.

#[path = "../tests/checks/project.rs"]
mod project;

use std::fs;

use project::Project;

fn source(attribute: &str, round: usize) -> String {
    let function = |n| {
        format!(
            "{attribute}\npub fn tool_{n}(order: &str, amount: u32) -> Result<usize, shani::Error> \
             {{ Ok(order.len() + amount as usize + {round}) }}\n"
        )
    };
    (0..200).map(function).collect()
}

fn policy(rules: usize) -> String {
    let rule = |n| {
        format!(
            "[[rules]]\nname = 'r{n}'\ntool = 'tool_{n}'\nwhen = 'args.amount > {n}'\nmin_dsal = 2\n"
        )
    };
    format!("agents.bench.granted_dsal = 3\n{}", (0..rules).map(rule).collect::<String>())
}

/// The CPU time of this process's finished children, which other load disturbs little. Linux only.
fn children_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    // `cutime` and `cstime`, in hundredths of a second.
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

fn main() {
    let governed = r#"#[shani::governed(blast_radius = "limited", target = order)]"#;
    let cases = [
        ("plain functions", "", 0),
        ("governed, no rules", governed, 0),
        ("governed, 1,000 rules", governed, 1_000),
    ];
    let project = Project::new(".");
    // The cases alternate and the fastest round counts, so that other load affects all alike.
    let mut best = [f64::INFINITY; 3];
    for round in 0..4 {
        for (case, (_, attribute, rules)) in cases.iter().enumerate() {
            project.write("shani.toml", &policy(*rules));
            project.write("src/lib.rs", &source(attribute, round * cases.len() + case));
            let start = children_seconds();
            let output = project.check(None);
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            best[case] = best[case].min(children_seconds() - start);
        }
    }
    for ((name, ..), seconds) in cases.iter().zip(best) {
        println!("{name:<22} {seconds:.2} s of CPU (+{:.2} s)", seconds - best[0]);
    }
}
