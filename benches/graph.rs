//! Graph steps and policy checkpoints. Each figure is the best of several rounds.
//!
//! `cargo bench --bench graph -- --peers` runs the same work on the peers in `benches/peers`, and
//! prints ratios. That needs a `python3` with `langgraph/requirements.txt` installed and, for
//! graph-flow's durable step, a `DATABASE_URL` for PostgreSQL.

use std::{env, fs, path::Path, process::Command, time::Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;
use shani::{
    Agent, Gate,
    graph::{Activity, END, GovernancePolicy, Graph, State, StateGraph, Verdict, fan_out, route},
};

#[derive(State, Default, Serialize, Deserialize)]
struct Counter {
    count: u32,
    #[state(append)]
    notes: Vec<String>,
}

#[derive(Deserialize)]
struct Figure {
    work: String,
    peer: String,
    seconds: f64,
    bytes: Option<u64>,
}

impl Figure {
    fn own(work: &str, seconds: f64, bytes: Option<u64>) -> Self {
        Self { work: work.into(), peer: "shani".into(), seconds, bytes }
    }
}

fn counter(steps: u32, grows: bool) -> Graph<Counter> {
    let step = move |state: &Counter| {
        let update = CounterUpdate::default().count(state.count + 1);
        async move { anyhow::Ok(if grows { update.notes(["x".repeat(1024)]) } else { update }) }
    };
    let next =
        route(["step", END], move |s: &Counter, _| if s.count < steps { "step" } else { END });
    let graph = StateGraph::new().add_node("step", step).set_entry_point("step");
    graph.add_conditional_edges("step", next).compile().unwrap()
}

async fn best(rounds: u32, units: u32, mut work: impl AsyncFnMut(u32)) -> f64 {
    let mut best = f64::MAX;
    for round in 0..rounds {
        let start = Instant::now();
        work(round).await;
        best = best.min(start.elapsed().as_secs_f64());
    }
    best / f64::from(units)
}

fn agent(folder: &Path) -> Agent {
    let gate = Gate::builder().policy("agents.bench.granted_dsal = 1").store(folder.join("store"));
    gate.keys(folder.join("keys")).build().unwrap().agent("bench").unwrap()
}

async fn in_memory() -> Figure {
    let app = counter(10_000, false);
    let run =
        async |_| assert_eq!(app.invoke(Counter::default()).await.unwrap().state().count, 10_000);
    Figure::own("memory", best(200, 10_000, run).await, None)
}

async fn fanned_out(items: u32) -> Figure {
    let graph = StateGraph::new()
        .add_node("plan", |_: &Counter| ())
        .add_node("work", |_: &Counter| CounterUpdate::default().notes([String::new()]))
        .add_node("join", |_: &Counter| ())
        .set_entry_point("plan")
        .add_conditional_edges("plan", fan_out("work", move |_| 0..items));
    let app = graph.add_join(["work"], "join").add_edge("join", END).compile().unwrap();
    let run = async |_| drop(app.invoke(Counter::default()).await.unwrap());
    Figure::own(&format!("fan-out {items}"), best(10, items, run).await, None)
}

async fn durable(work: &str, grows: bool) -> Figure {
    let (app, folders) = (counter(1000, grows), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let invoke = async |agent: &Agent, round: u32| {
        let run = agent.scope(app.invoke_durable(&round.to_string(), Counter::default())).await;
        assert_eq!(run.unwrap().state().count, 1000);
    };
    let timed = agent(folders[0].path());
    let seconds = best(5, 1000, async |round| invoke(&timed, round).await).await;
    invoke(&agent(folders[1].path()), 0).await;
    let files = fs::read_dir(folders[1].path().join("store")).unwrap();
    Figure::own(
        work,
        seconds,
        Some(files.map(|file| file.unwrap().metadata().unwrap().len()).sum()),
    )
}

/// A synced commit of one small blob, on the caller's thread.
async fn bare_commit() -> Figure {
    let folder = tempfile::tempdir().unwrap();
    let agent = agent(folder.path());
    let commit = |n: u32| {
        agent.gate().ledger().commit(move |txn| txn.put("key".into(), n.to_le_bytes().into()))
    };
    let seconds = best(5, 1000, async |_| (0..1000).try_for_each(commit).unwrap()).await;
    Figure { peer: "floor: one synced commit".into(), ..Figure::own("counter", seconds, None) }
}

/// A megabyte of prose-like text, and 500 patterns, of three kinds, that it does not match.
fn corpus() -> (String, Vec<String>) {
    let mut seed = 1u64;
    let mut word = |length: u64| {
        let mut next = || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            seed >> 33
        };
        let letters = "eeetttaaooiinnsshhrrdlcumwfgypbvk".as_bytes();
        (0..length + next() % 5)
            .map(|_| char::from(letters[next() as usize % letters.len()]))
            .collect::<String>()
    };
    let mut text = String::new();
    while text.len() < 1 << 20 {
        text += &format!("{} {} {} café, {}. ", word(2), word(3), word(1), word(4));
    }
    let known =
        ["password", r"api[_-]?key", r"sk-[a-z0-9]{20}", r"\bsecret_\w+", "BEGIN PRIVATE KEY"];
    let made_up = (5..500).map(|n| match n % 3 {
        0 => word(10),
        1 => format!(r"{}[_-]?\d{{4}}", word(5)),
        _ => format!(r"\b{}\b", word(10)),
    });
    (text, known.map(String::from).into_iter().chain(made_up).collect())
}

async fn scan(text: &str, patterns: &[String]) -> Figure {
    let policy = GovernancePolicy::new("bench").blocked_patterns(patterns);
    let check = async |_| {
        assert_eq!(policy.check(&Activity::new().messages([text])).verdict, Verdict::Pass)
    };
    Figure::own(&format!("scan {}", patterns.len()), best(20, 1, check).await, None)
}

fn peers(text: &str, patterns: &[String]) -> Vec<Figure> {
    let (folder, input) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers"),
        tempfile::NamedTempFile::new().unwrap(),
    );
    fs::write(&input, json!({"text": text, "patterns": patterns}).to_string()).unwrap();
    let (mut rust, mut python) = (Command::new("cargo"), Command::new("python3"));
    rust.args(["run", "--quiet", "--release"]).current_dir(folder.join("graph-flow"));
    python.arg(folder.join("langgraph/bench.py")).arg(input.path());
    let figures = |mut command: Command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        lines.map(Result::unwrap).collect::<Vec<Figure>>()
    };
    [rust, python].into_iter().flat_map(figures).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (text, patterns) = corpus();
    let own = [
        in_memory().await,
        fanned_out(1000).await,
        fanned_out(100_000).await,
        durable("counter", false).await,
        durable("list", true).await,
        scan(&text, &patterns[..5]).await,
        scan(&text, &patterns).await,
    ];
    let mut others = vec![bare_commit().await];
    if env::args().any(|argument| argument == "--peers") {
        others.extend(peers(&text, &patterns));
    }
    for ours in &own {
        for figure in
            [ours].into_iter().chain(others.iter().filter(|other| other.work == ours.work))
        {
            let Figure { work, peer, seconds, bytes } = figure;
            let size =
                bytes.map(|bytes| format!("{:.2} MB", bytes as f64 / 1e6)).unwrap_or_default();
            println!(
                "{work:<15} {peer:<26} {:>14.3} µs {:>9.2}x {size:>10}",
                seconds * 1e6,
                seconds / ours.seconds
            );
        }
    }
}
