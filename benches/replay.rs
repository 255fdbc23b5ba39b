//! Replays a growing log under a new policy, in a fresh process each time to see its peak memory.

use std::{env, fs, ops::ControlFlow, path::Path, process::Command, time::Instant};

use shani::{Error, Gate, audit::Log, governed};
use shani_core::{policy::Policy, review::replay};

const POLICY: &str = "durability = 'process'\nagents.bench.granted_dsal = 3\n";
const NEW_RULE: &str = "rules = [{ name = 'large', when = 'args.amount >= 900', min_dsal = 2 }]";
const CALLERS: u32 = 250;

#[governed(blast_radius = "limited", target = order, redact(card))]
async fn refund(order: u32, amount: u32, card: &str) -> Result<usize, Error> {
    Ok((order + amount) as usize + card.len())
}

fn replay_once(policy: &Path) {
    let new = Policy::parse(&format!("{POLICY}{NEW_RULE}"), "new.toml").unwrap();
    let start = Instant::now();
    let tally = replay(&Log::open(policy).unwrap(), &new, |_| ControlFlow::Continue(())).unwrap();
    let (seconds, calls) = (start.elapsed().as_secs_f64(), tally.changed + tally.unchanged);
    assert_eq!(tally.changed * 10, calls);
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown");
    println!(
        "{calls:>9} calls {:>8} changed {seconds:>6.2} s   peak {}",
        tally.changed,
        peak.trim()
    );
}

fn main() {
    if let Some(policy) = env::var_os("REPLAY_POLICY") {
        return replay_once(Path::new(&policy));
    }
    let folder = tempfile::tempdir().unwrap();
    let (policy, keys) = (folder.path().join("shani.toml"), folder.path().join("keys"));
    fs::write(&policy, POLICY).unwrap();
    Gate::builder().policy_file(&policy).keys(&keys).build().unwrap().install("bench").unwrap();

    let runtime = tokio::runtime::Runtime::new().unwrap();
    // A call leaves two records: its authorization and its outcome.
    for orders in [0..5_000, 5_000..50_000, 50_000..500_000] {
        let caller = |first| {
            let orders = orders.clone().skip(first as usize).step_by(CALLERS as usize);
            runtime.spawn(async move {
                for order in orders {
                    refund(order, order % 1000, "4111 1111 1111 1111").await.unwrap();
                }
            })
        };
        for caller in (0..CALLERS).map(caller).collect::<Vec<_>>() {
            runtime.block_on(caller).unwrap();
        }
        let mut child = Command::new(env::current_exe().unwrap());
        assert!(
            child
                .env("REPLAY_POLICY", &policy)
                .env("SHANI_KEYS", &keys)
                .status()
                .unwrap()
                .success()
        );
    }
}
