//! The commands that read a store, on a small one and a large one.

use std::fs;

use anyhow::Result;

use crate::{
    measure::{Exit, usage},
    report::{
        Amount::{Bytes, Seconds},
        row,
    },
    stage::Stage,
};

const NEW_RULE: &str = "rules = [{ name = 'large', when = 'args.amount >= 900', min_dsal = 2 }]";

/// Each command, how many runs on the large store it takes to time it, and how it ends.
const COMMANDS: [(&str, u32, Exit); 7] = [
    ("audit verify", 2, Exit::Success),
    ("audit export", 2, Exit::Success),
    ("audit log", 2, Exit::Success),
    ("audit log --format json", 2, Exit::Success),
    ("replay new.toml", 2, Exit::NegativeVerdict),
    ("audit log -n 200", 20, Exit::Success),
    ("pending", 20, Exit::Success),
];

pub fn run() -> Result<()> {
    let [small, large] = [10_000, 1_000_000].map(|records| {
        let stage = Stage::new("durability = 'process'")?;
        fs::write(stage.path("new.toml"), Stage::policy(NEW_RULE))?;
        stage.fill(records).map(|()| stage)
    });
    let (small, large) = (small?, large?);
    for (command, runs, exit) in COMMANDS {
        let arguments: Vec<_> = command.split(' ').collect();
        let few = usage(20, &small.shani(&arguments)?, exit)?;
        let many = usage(runs, &large.shani(&arguments)?, exit)?;
        let time = row(format!("`shani {command}`, 1,000,000 records"), Seconds(many.wall));
        let has_target = command == "audit verify";
        match has_target {
            true => time.under(Seconds(5.0)),
            false => time.floor("at 10,000", Seconds(few.wall), None),
        }
        let memory = row("Its memory", Bytes(many.peak_memory));
        memory.floor("at 10,000", Bytes(few.peak_memory), has_target.then_some(1.2));
    }
    Ok(())
}
