//! How long the console's pages take with 500 waiting requests and 1,000,000 records.
//!
//! `cargo bench -p shani-cli --bench console [-- FOLDER]`. A folder that is given is kept.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use shani::{Error, Gate, governed};

const REQUESTS: u32 = 500;
/// Each call leaves two records.
const CALLS: u32 = 500_000;
const CALLERS: u32 = 250;
const SAMPLES: usize = 21;
const POLICY: &str = "wait = '0s'\napproval_timeout = '7d'\ndurability = 'process'\n\
                      [agents.'ops/v1']\ngranted_dsal = 3\n";

const PAGES: [(&str, &str); 10] = [
    ("a static file (the floor)", "style.css"),
    ("requests", "requests"),
    ("requests, last page", "requests?page=9"),
    ("requests, filtered", "requests?q=pool-49"),
    ("running calls", "sessions"),
    ("audit, newest", "audit"),
    ("audit, middle", "audit?from=500000"),
    ("audit, search with no match", "audit?q=nowhere"),
    ("audit, status with no match", "audit?status=HALTED"),
    ("one record", "record?seq=500000"),
];

#[governed(blast_radius = "limited", target = host)]
async fn check_health(host: &str) -> Result<(), Error> {
    Ok(())
}

/// Changes how many workers a pool has.
#[governed(blast_radius = "significant", target = pool)]
fn resize_pool(pool: &str, size: u32) -> Result<(), Error> {
    Ok(())
}

fn fill(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join("shani.toml"), POLICY)?;
    let gate = Gate::builder().policy_file(folder.join("shani.toml")).keys(folder.join("keys"));
    gate.build()?.install("ops/v1")?;
    let caller = |number| async move {
        for _ in 0..CALLS / CALLERS {
            check_health(&format!("web-{number}")).await?;
        }
        Ok::<_, Error>(())
    };
    let callers =
        async { (0..CALLERS).map(caller).collect::<tokio::task::JoinSet<_>>().join_all().await };
    let ended = tokio::runtime::Builder::new_current_thread().build()?.block_on(callers);
    ended.into_iter().collect::<Result<(), _>>()?;
    for size in 0..REQUESTS {
        ensure!(matches!(resize_pool(&format!("pool-{size}"), size), Err(Error::Pending { .. })));
    }
    Ok(())
}

fn measure(link: &str) -> Result<()> {
    let client: ureq::Agent = ureq::Agent::config_builder().max_redirects(0).build().into();
    let signed_in = client.get(link).call()?;
    let header = |name| signed_in.headers()[name].to_str();
    let (origin, _) = link.split_once("/sign-in").context("a sign-in link")?;
    let (folder, cookie) =
        (header("location")?.trim_end_matches("requests"), header("set-cookie")?);

    println!("{:<30} {:>9} {:>9} {:>9}", "milliseconds", "first", "median", "slowest");
    for (name, page) in PAGES {
        let fetch = |_| {
            let (started, url) = (Instant::now(), format!("{origin}{folder}{page}"));
            client.get(url).header("cookie", cookie).call()?.body_mut().read_to_vec()?;
            Ok(started.elapsed().as_secs_f64() * 1000.0)
        };
        let mut times = (0..SAMPLES).map(fetch).collect::<Result<Vec<_>>>()?;
        let first = times[0];
        times.sort_by(f64::total_cmp);
        println!("{name:<30} {first:>9.1} {:>9.1} {:>9.1}", times[SAMPLES / 2], times[SAMPLES - 1]);
    }
    Ok(())
}

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let given = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let folder = given.map_or_else(|| scratch.path().to_owned(), PathBuf::from);
    if !folder.join("shani.toml").exists() {
        fill(&folder)?;
    }

    let started = Instant::now();
    let mut console = Command::new(env!("CARGO_BIN_EXE_shani"))
        .args(["console", "--format", "json", "--policy"])
        .arg(folder.join("shani.toml"))
        .env("SHANI_KEYS", folder.join("keys"))
        .stdout(Stdio::piped())
        .spawn()?;
    let mut line = String::new();
    BufReader::new(console.stdout.as_mut().context("its output")?).read_line(&mut line)?;
    println!("The console started in {:.0?}, and is verifying the log.", started.elapsed());
    let link = serde_json::from_str::<serde_json::Value>(&line)?;
    let measured = link["url"].as_str().context("a link").and_then(measure);
    console.kill()?;
    console.wait()?;
    measured
}
