//! The commands that read a store, on a small one and a large one.

use std::fs;

use anyhow::Result;

use crate::{
    measure::usage,
    report::{
        Amount::{Bytes, Seconds},
        row,
    },
    stage::Stage,
};

const NEW_RULE: &str = "rules = [{ name = 'large', when = 'args.amount >= 900', min_dsal = 2 }]";

const COMMANDS: [&str; 9] = [
    "audit verify",
    "audit export",
    "audit log -n 200",
    "audit log",
    "audit log --format json",
    "replay new.toml",
    "pending",
    "sessions",
    "check",
];

pub fn run() -> Result<()> {
    let [small, large] = [10_000, 1_000_000].map(|records| {
        let stage = Stage::new("durability = 'process'")?;
        fs::write(stage.path("new.toml"), Stage::policy(NEW_RULE))?;
        stage.fill(records).map(|()| stage)
    });
    let (small, large) = (small?, large?);
    for command in COMMANDS {
        let arguments: Vec<_> = command.split(' ').collect();
        let few = usage(20, &small.shani(&arguments)?)?;
        let many = usage(2, &large.shani(&arguments)?)?;
        let time = row(format!("`shani {command}`"), Seconds(many.wall));
        time.floor("at 10,000 records", Seconds(few.wall), None);
        if command == "audit verify" {
            time.under(Seconds(5.0));
        }
        row("Its memory", Bytes(many.peak_memory)).floor(
            "at 10,000 records",
            Bytes(few.peak_memory),
            (command == "audit verify").then_some(1.5),
        );
    }
    Ok(())
}
