//! The programs in `peers/`. Each does shani's work in another library, and prints [`Figure`]s.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde::Deserialize;

use crate::{
    measure,
    report::{self, Amount::Seconds, Row},
};

#[derive(Deserialize)]
pub struct Figure {
    pub work: String,
    pub peer: String,
    pub seconds: f64,
    pub bytes: Option<f64>,
}

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("peers").join(path)
}

/// A path in the folder where `run` installs things.
pub fn installed(path: &str) -> PathBuf {
    Path::new(&env::var_os("SHANI_BENCH_TOOLS").unwrap_or_default()).join(path)
}

pub fn in_rust(name: &str, arguments: &[&str]) -> Vec<Figure> {
    let mut cargo = Command::new("cargo");
    cargo.args(["run", "--quiet", "--release", "--locked", "--"]).args(arguments);
    figures(name, cargo.current_dir(source(name)).env("CARGO_TARGET_DIR", installed("target")))
}

pub fn in_python(name: &str, input: &Path) -> Vec<Figure> {
    let mut python = Command::new(installed("python/bin/python"));
    figures(name, python.arg(source(name).join("bench.py")).arg(input))
}

/// Prints a row beside each peer that did this work, fastest first, or else alone.
/// `target` is given each peer's rank, from 0, and its name.
pub fn against(
    peers: &[Figure],
    work: &str,
    ours: &Row,
    target: impl Fn(usize, &str) -> Option<f64>,
) {
    let mut peers: Vec<_> = peers.iter().filter(|figure| figure.work == work).collect();
    peers.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    if peers.is_empty() {
        ours.alone();
    }
    for (rank, Figure { peer, seconds, .. }) in peers.into_iter().enumerate() {
        ours.peer(peer, Seconds(*seconds), target(rank, peer));
    }
}

fn figures(name: &str, command: &mut Command) -> Vec<Figure> {
    let parse = |lines: String| -> Result<_> {
        Ok(lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
    };
    measure::output(command).and_then(parse).unwrap_or_else(|why| {
        report::not_run(name, &why);
        Vec::new()
    })
}
