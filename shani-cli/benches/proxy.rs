//! What `shani mcp` adds to a call, beside a direct connection to the same server.
//!
//! Run it with `cargo bench -p shani-cli --bench proxy`. This program is also the server.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shani::{Error, Gate, Toolset};

const POLICY: &str = "agents.bench.granted_dsal = 1\ntools.read.blast_radius = 'isolated'";
const ROUNDS: usize = 1_000;

fn main() -> Result<()> {
    if env::args().any(|argument| argument == "serve") {
        return serve();
    }
    let folder = tempfile::tempdir()?;
    let policy = |name: &str| {
        let path = folder.path().join(format!("{name}.toml"));
        fs::write(&path, format!("store = '{name}'\n{POLICY}")).map(|()| path)
    };
    let (keys, this) = (folder.path().join("keys"), env::current_exe()?);
    let gate = Gate::builder().policy_file(policy("library")?).keys(&keys).build()?;
    let tools = Toolset::for_agent(gate.agent("bench")?);

    let mut proxy = Command::new(env!("CARGO_BIN_EXE_shani"));
    proxy.env("SHANI_KEYS", keys).arg("--policy").arg(policy("proxy")?);
    let mut proxied = Client::start(proxy.args(["mcp", "--agent", "bench", "--"]).arg(&this))?;
    let mut direct = Client::start(&mut Command::new(&this))?;

    println!("medians of {ROUNDS} calls, in µs");
    println!("result    direct  governed call  through the proxy    added");
    for (label, bytes) in [("1 KB", 1_000), ("1 MB", 1_000_000)] {
        let arguments = json!({"bytes": bytes});
        let mut times = [const { Vec::new() }; 3];
        // Interleaved, so that a busy moment slows all three alike.
        for _ in 0..ROUNDS {
            times[0].push(time(|| direct.call(bytes))?);
            times[1].push(time(|| {
                Ok(tools.call_blocking("read", &arguments, || Ok::<_, Error>(()))?)
            })?);
            times[2].push(time(|| proxied.call(bytes))?);
        }
        let [direct, governed, proxied] = times.map(median);
        let added = proxied - direct - governed;
        println!("{label:6} {direct:9.0} {governed:14.0} {proxied:18.0} {added:8.0}");
    }
    Ok(())
}

fn time(call: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    call().map(|()| start.elapsed().as_secs_f64() * 1e6)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
    reply: String,
}

impl Client {
    fn start(command: &mut Command) -> Result<Self> {
        let mut server =
            command.arg("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::with_capacity(1 << 16, server.stdout.take().context("no pipe")?);
        Ok(Self { server, replies, reply: String::new() })
    }

    fn call(&mut self, bytes: usize) -> Result<()> {
        let params = json!({"name": "read", "arguments": {"bytes": bytes}});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        self.server
            .stdin
            .as_ref()
            .context("no pipe")?
            .write_all(format!("{request}\n").as_bytes())?;
        self.reply.clear();
        self.replies.read_line(&mut self.reply)?;
        ensure!(self.reply.len() > bytes, "the call failed: {}", self.reply);
        Ok(())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        _ = self.server.wait();
    }
}

/// Answers from text that is ready, so that only the transport is timed.
fn serve() -> Result<()> {
    let line =
        "The quick brown fox jumps over the lazy dog, and is written to a file for the test.\n";
    let text = line.repeat(1_000_000 / line.len() + 1);
    let reply = |bytes: usize| {
        let result = json!({"content": [{"type": "text", "text": text[..bytes]}]});
        format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "result": result}))
    };
    let (small, large) = (reply(1_000), reply(1_000_000));
    for request in io::stdin().lines() {
        let request: Value = serde_json::from_str(&request?)?;
        if request["method"] == "tools/list" {
            let tools = json!({"tools": [{"name": "read", "inputSchema": {"type": "object"}}]});
            println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": tools}));
        } else {
            let reply =
                if request["params"]["arguments"]["bytes"] == 1_000 { &small } else { &large };
            io::stdout().write_all(reply.as_bytes())?;
        }
    }
    Ok(())
}
