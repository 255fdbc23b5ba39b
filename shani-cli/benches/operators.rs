//! How soon an operator's command takes effect in another process, and what readiness costs.
//!
//! This process is the agent, and the `shani` binary is the operator. It needs Linux's `/proc`.

use std::{
    fs,
    hint::black_box,
    pin::pin,
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver, Sender},
    task::{Context, Poll, Waker},
    thread,
    time::{Duration, Instant},
};

use shani::{Error, Gate, checkpoint, checkpoint_blocking, governed};
use tempfile::TempDir;
use tokio::runtime::Builder;

const ROUNDS: usize = 20;
const WAITING_CALLS: u32 = 10_000;
const RECORDS: u32 = 1_000_000;
const CALLERS: u32 = 250;

fn poll_once<F: Future>(future: F) -> Poll<F::Output> {
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// Passes a checkpoint every millisecond, and tells when it starts, is held, goes on and ends.
#[governed(blast_radius = "isolated", skip(tell))]
fn work(tell: &Sender<Instant>) -> Result<(), Error> {
    tell.send(Instant::now()).unwrap();
    loop {
        match poll_once(checkpoint()) {
            Poll::Ready(Ok(())) => thread::sleep(Duration::from_millis(1)),
            Poll::Ready(Err(_)) => return tell.send(Instant::now()).map_err(Error::unavailable),
            Poll::Pending => {
                tell.send(Instant::now()).unwrap();
                checkpoint_blocking()?;
                tell.send(Instant::now()).unwrap();
            }
        }
    }
}

#[governed(blast_radius = "significant", skip(tell))]
fn approved(tell: &Sender<Instant>) -> Result<(), Error> {
    tell.send(Instant::now()).map_err(Error::unavailable)
}

#[governed(blast_radius = "significant")]
async fn unanswered(number: u32) -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "isolated")]
async fn filler(number: u32) -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "isolated")]
fn checkpoint_costs() -> Result<[f64; 2], Error> {
    let sync = nanoseconds(|| black_box(checkpoint_blocking()).unwrap());
    Ok([sync, nanoseconds(|| assert!(black_box(poll_once(checkpoint())).is_ready()))])
}

/// The fastest of many short rounds, which other load on the machine disturbs least.
fn nanoseconds(mut work: impl FnMut()) -> f64 {
    let round = |_| {
        let start = Instant::now();
        (0..10_000).for_each(|_| work());
        start.elapsed().as_secs_f64() * 1e5
    };
    (0..200).map(round).fold(f64::INFINITY, f64::min)
}

struct Bench {
    gate: Gate,
    folder: TempDir,
}

impl Bench {
    fn shani(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shani"));
        command.args(arguments).args(["--policy", "shani.toml"]).current_dir(self.folder.path());
        command.env("SHANI_KEYS", "keys").stdout(Stdio::null());
        command
    }

    /// From before the command is spawned: until the body notices, and until the command exits.
    fn time(&self, arguments: &[&str], told: &Receiver<Instant>) -> [Duration; 2] {
        let start = Instant::now();
        assert!(self.shani(arguments).status().unwrap().success());
        let exit = start.elapsed();
        [told.recv().unwrap() - start, exit]
    }

    fn round(&self) -> [[Duration; 2]; 6] {
        let (tell, told) = mpsc::channel();
        thread::scope(|scope| {
            let agent = self.gate.agent("bench").unwrap().wait(Duration::ZERO);
            let Err(Error::Pending { request_id }) = agent.in_scope(|| approved(&tell)) else {
                panic!("the call did not ask");
            };
            scope.spawn(|| approved(&tell).and_then(|()| work(&tell)).unwrap());
            thread::sleep(Duration::from_millis(50));
            let approve = self.time(&["approve", &request_id.to_string()], &told);
            told.recv().unwrap();
            let id = self.gate.monitor().sessions().unwrap()[0].id.to_string();
            [
                approve,
                self.time(&["pause", &id], &told),
                self.time(&["resume", &id], &told),
                self.time(&["halt", "--tool", "work"], &told),
                self.time(&["halt", "--lift"], &told),
                self.time(&["abort", &id], &told),
            ]
        })
    }

    fn latencies(&self, store: &str) {
        println!("\n{store}: median, worst, and the command's own median time");
        let rounds: Vec<_> = (0..ROUNDS).map(|_| self.round()).collect();
        for (at, name) in ["approve", "pause", "resume", "halt", "lift", "abort"].iter().enumerate()
        {
            let [effect, exit] = [0, 1].map(|which| {
                let mut times: Vec<_> = rounds.iter().map(|round| round[at][which]).collect();
                times.sort();
                times
            });
            let (median, worst, floor) = (effect[ROUNDS / 2], effect[ROUNDS - 1], exit[ROUNDS / 2]);
            println!("  {name:<8} {median:>8.1?} {worst:>8.1?} {floor:>8.1?}");
        }
    }

    fn read_log(&self, arguments: &[&str]) {
        let (start, before) = (Instant::now(), cpu_seconds());
        let mut command = self.shani(&[&["audit"], arguments].concat()).spawn().unwrap();
        let mut peak = 0;
        while command.try_wait().unwrap().is_none() {
            let status = fs::read_to_string(format!("/proc/{}/status", command.id()));
            let line = status.iter().flat_map(|it| it.lines()).find(|it| it.starts_with("VmHWM"));
            peak = line.and_then(|it| it.split_whitespace().nth(1)?.parse().ok()).unwrap_or(peak);
            thread::sleep(Duration::from_millis(2));
        }
        assert!(command.wait().unwrap().success());
        let (name, cpu) = (arguments.join(" "), cpu_seconds().children - before.children);
        println!(
            "  audit {name:<20} {:>8.2?} {cpu:>6.2} s CPU {:>4} MB",
            start.elapsed(),
            peak / 1024
        );
    }
}

struct Cpu {
    own: f64,
    children: f64,
}

fn cpu_seconds() -> Cpu {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(4);
    let ticks: Vec<f64> = fields.map(|field| field.parse().unwrap()).collect();
    Cpu { own: (ticks[0] + ticks[1]) / 100.0, children: (ticks[2] + ticks[3]) / 100.0 }
}

fn idle_percent() -> f64 {
    let (start, before) = (Instant::now(), cpu_seconds().own);
    thread::sleep(Duration::from_secs(10));
    100.0 * (cpu_seconds().own - before) / start.elapsed().as_secs_f64()
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let (policy, keys) = (folder.path().join("shani.toml"), folder.path().join("keys"));
    fs::write(&policy, "agents.bench.granted_dsal = 2").unwrap();
    let gate = Gate::builder().policy_file(policy).keys(keys).build().unwrap();
    gate.install("bench").unwrap();
    let (bench, runtime) = (Bench { gate, folder }, Builder::new_current_thread().build().unwrap());

    let [sync, asynchronous] = checkpoint_costs().unwrap();
    println!("A checkpoint that is not paused: {sync:.1} ns sync, {asynchronous:.1} ns async");
    bench.latencies("A new store");

    let calls = async || {
        for number in 0..RECORDS / 2 / CALLERS {
            filler(number).await.unwrap();
        }
    };
    for caller in (0..CALLERS).map(|_| runtime.spawn(calls())).collect::<Vec<_>>() {
        runtime.block_on(caller).unwrap();
    }
    bench.latencies(&format!("{RECORDS} records"));
    for arguments in [
        &["log", "-n", "200"][..],
        &["log"],
        &["log", "--format", "json"],
        &["verify"],
        &["export"],
    ] {
        bench.read_log(arguments);
    }

    println!("\nIdle with no call: {:.1}% of a core", idle_percent());
    (0..WAITING_CALLS).for_each(|number| drop(runtime.spawn(unanswered(number))));
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    while bench.gate.approvals().list().unwrap().len() < WAITING_CALLS as usize {
        thread::sleep(Duration::from_millis(500));
    }
    thread::sleep(Duration::from_secs(2));
    println!("Idle with {WAITING_CALLS} waiting calls: {:.1}% of a core", idle_percent());
    bench.latencies(&format!("{RECORDS} records and {WAITING_CALLS} waiting calls"));
}
