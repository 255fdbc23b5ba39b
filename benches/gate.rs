//! A governed call beside its floor: three signatures and two SQLite commits.
//!
//! `cargo bench --bench gate` runs everything; `-- one`, `-- many` or `-- long` runs one part.

use std::{
    fs,
    hint::black_box,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use shani::{Agent, Error, Gate, KeyPair, governed};
use tempfile::TempDir;
use tokio::{runtime::Runtime, task::JoinSet};

const CALLERS: u64 = 256;

#[governed(blast_radius = "limited", target = host)]
fn drain(host: &str, attempt: u64) -> Result<u64, Error> {
    Ok(attempt)
}

#[governed(blast_radius = "limited", target = host)]
async fn drain_async(host: &str, attempt: u64) -> Result<u64, Error> {
    Ok(attempt)
}

struct Bench {
    home: TempDir,
    agent: Agent,
}

impl Bench {
    fn new(durability: &str) -> Self {
        let home = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let agent = open(home.path(), durability).agent("ops").unwrap();
        Self { home, agent }
    }

    fn threads(&self, callers: u64, each: u64) {
        let calls =
            |caller| (0..each).try_for_each(|n| drain("web-3", caller * each + n).map(drop));
        thread::scope(|scope| {
            for caller in 0..callers {
                scope.spawn(move || self.agent.in_scope(|| calls(caller)).unwrap());
            }
        });
    }

    fn tasks(&self, runtime: &Runtime, callers: u64, each: u64) {
        let calls = |caller| async move {
            for n in 0..each {
                drain_async("web-3", caller * each + n).await.unwrap();
            }
        };
        let tasks = (0..callers).map(|caller| self.agent.scope(calls(caller)));
        runtime.block_on(async { tasks.collect::<JoinSet<_>>().join_all().await });
    }
}

fn open(home: &Path, durability: &str) -> Gate {
    let policy = format!("durability = '{durability}'\nagents.ops.granted_dsal = 3");
    let builder = Gate::builder().policy(policy).store(home.join("store"));
    builder.keys(home.join("keys")).build().unwrap()
}

/// The least that keeps the promises: sign the authorization, then sign and commit two records.
struct Floor {
    db: rusqlite::Connection,
    key: KeyPair,
    _home: TempDir,
}

impl Floor {
    fn new(durability: &str) -> Self {
        let home = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let db = rusqlite::Connection::open(home.path().join("floor.sqlite")).unwrap();
        let synchronous = if durability == "disk" { "FULL" } else { "NORMAL" };
        db.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous};
             CREATE TABLE log (seq INTEGER PRIMARY KEY, signature BLOB, body BLOB)"
        ))
        .unwrap();
        Self { db, key: KeyPair::generate(), _home: home }
    }

    fn calls(&self, count: u64) {
        let mut insert = self.db.prepare("INSERT INTO log VALUES (NULL, ?, ?)").unwrap();
        for _ in 0..count {
            black_box(self.key.sign(&[0; 32]));
            for record in [&[1; 600][..], &[2; 200]] {
                insert.execute((self.key.sign(&record[..32]).0, record)).unwrap();
            }
        }
    }
}

/// The median microseconds a call of each contender, which take turns so that drift hits all alike.
fn race<const N: usize>(rounds: usize, contenders: [(u64, &dyn Fn()); N]) -> [f64; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for ((calls, run), times) in contenders.iter().zip(&mut times) {
            times.push(micros(timed(run), *calls));
        }
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[rounds / 2]
    })
}

fn timed(run: impl FnOnce()) -> Duration {
    let start = Instant::now();
    run();
    start.elapsed()
}

fn micros(elapsed: Duration, calls: u64) -> f64 {
    elapsed.as_secs_f64() * 1e6 / calls as f64
}

fn one_caller(runtime: &Runtime) {
    for durability in ["disk", "process"] {
        let (floor, bench) = (Floor::new(durability), Bench::new(durability));
        let [floor, sync, task] = race(
            15,
            [
                (1000, &|| floor.calls(1000)),
                (1000, &|| bench.threads(1, 1000)),
                (1000, &|| bench.tasks(runtime, 1, 1000)),
            ],
        );
        println!(
            "one caller, {durability}: floor {floor:.0} µs, sync {sync:.0} µs ({:.2}×), \
             async {task:.0} µs ({:.2}×); target 1.5× at most",
            sync / floor,
            task / floor
        );
    }
}

fn many_callers(runtime: &Runtime) {
    let (floor, bench) = (Floor::new("disk"), Bench::new("disk"));
    let [floor, threads, tasks] = race(
        7,
        [
            (1000, &|| floor.calls(1000)),
            (CALLERS * 50, &|| bench.threads(CALLERS, 50)),
            (CALLERS * 50, &|| bench.tasks(runtime, CALLERS, 50)),
        ],
    )
    .map(|micros| 1e6 / micros);
    println!(
        "{CALLERS} callers, disk: one commit each {floor:.0} calls/s, threads {threads:.0} ({:.1}×), \
         tasks {tasks:.0} ({:.1}×); target 5× at least",
        threads / floor,
        tasks / floor
    );
}

fn long_run() {
    let (floor, bench) = (Floor::new("process"), Bench::new("process"));
    for tenth in 1..=10 {
        let floor = micros(timed(|| floor.calls(10_000)), 10_000);
        let call = micros(timed(|| bench.threads(1, 100_000)), 100_000);
        let (calls, ratio) = (tenth * 100_000, call / floor);
        println!("to {calls:>7} calls: {call:.0} µs a call ({ratio:.2}× floor), {}", memory());
    }
    let mut records = 0;
    let verify = timed(|| records = bench.agent.gate().audit().verify().unwrap().records);
    println!("verify {records} records: {verify:.2?}, {}", memory());
    println!("open the gate again: {:.1?}", timed(|| drop(open(bench.home.path(), "process"))));
    let size = fs::metadata(bench.home.path().join("store/store.sqlite")).unwrap().len();
    println!("stored per call: {} bytes", size / 1_000_000);
}

fn memory() -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    format!("{} resident", resident.map_or("an unknown amount", str::trim))
}

fn main() {
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let runs = |part| only.as_deref().is_none_or(|only| only == part);
    let runtime = Runtime::new().unwrap();
    if runs("one") {
        one_caller(&runtime);
    }
    if runs("many") {
        many_callers(&runtime);
    }
    if runs("long") {
        long_run();
    }
}
