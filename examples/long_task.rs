//! A long call that is paused, resumed and aborted while it runs, and a watchdog that notices when
//! it goes silent.
//!
//! `cargo run --example long_task` plays the operator itself, and needs no set-up, key or network.
//! Add `-- --by-hand` to steer the call from another terminal with the `shani` command.

use std::{env, fs, time::Duration};

use shani::{Gate, governed, operator::Monitor};
use tokio::{sync::mpsc, time::sleep};

const POLICY: &str = r#"
[agents."dba/v1"]
granted_dsal = 1
"#;
const BATCH_TIME: Duration = Duration::from_millis(200);

/// Rewrites a table in batches.
#[governed(blast_radius = "limited", target = table)]
async fn migrate(table: &str, batches: u32, stuck_at: Option<u32>) -> anyhow::Result<()> {
    for batch in 1..=batches {
        // Between batches the table is consistent, so it is safe to wait or to stop here.
        shani::checkpoint().await?;
        shani::heartbeat(format!("batch {batch} of {batches}"));
        if stuck_at == Some(batch) {
            println!("  batch {batch} waits on a lock");
            while shani::checkpoint().await.is_ok() {
                sleep(BATCH_TIME).await;
            }
        } else {
            println!("  batch {batch}");
            sleep(BATCH_TIME).await;
        }
    }
    Ok(())
}

/// What a person would do with `shani sessions`, `pause`, `resume` and `abort`.
async fn play_operator(monitor: Monitor) -> anyhow::Result<()> {
    let session = loop {
        sleep(BATCH_TIME / 2).await;
        if let Some(session) = monitor.sessions()?.pop().filter(|it| it.progress.is_some()) {
            break session.id;
        }
    };
    monitor.pause(session, "dana@example.com", "replicas are lagging")?;
    println!("operator: paused");
    sleep(BATCH_TIME * 4).await;
    println!("operator: resuming");
    monitor.resume(session, "dana@example.com", "they have caught up")?;

    let (alarm, mut alarms) = mpsc::unbounded_channel();
    monitor.silence_threshold(BATCH_TIME * 5).on_silence(move |it| drop(alarm.send(it.clone())));
    if let Some(silence) = alarms.recv().await {
        println!("watchdog: nothing since {}", silence.progress.unwrap_or_default());
        monitor.abort(session, "dana@example.com", "it is stuck")?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let (policy, keys) = (folder.path().join("shani.toml"), folder.path().join("keys"));
    fs::write(&policy, POLICY)?;
    let gate = Gate::builder().policy_file(&policy).keys(&keys).build()?;
    gate.install("dba/v1")?;

    let outcome = if env::args().any(|argument| argument == "--by-hand") {
        println!("In another terminal:");
        println!("  export SHANI_POLICY={} SHANI_KEYS={}", policy.display(), keys.display());
        println!("  shani sessions   # then pause, resume or abort its id, or halt");
        migrate("orders", 1500, None).await
    } else {
        let operator = tokio::spawn(play_operator(gate.monitor()));
        let outcome = migrate("orders", 10, Some(6)).await;
        operator.await??;
        outcome
    };
    match outcome {
        Ok(()) => println!("agent: done"),
        Err(error) => println!("agent: {error}"),
    }

    println!("\nThe log verifies, with {} records:", gate.audit().verify()?.records);
    for action in gate.audit().actions()?.iter().filter(|action| action.tool.is_some()) {
        println!("{action}");
    }
    Ok(())
}
