//! What `shani mcp` adds to a call, beside a direct connection to the same server.

use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shani::{Error, Toolset};

use crate::{
    ROLE,
    measure::race,
    report::{Amount::Seconds, row},
    stage::{AGENT, Stage},
    this_program_as,
};

pub const SERVER: &str = "mcp-server";
const POLICY: &str = "tools.read.blast_radius = 'isolated'";

pub fn run() -> Result<()> {
    let (library, behind_proxy) = (Stage::new(POLICY)?, Stage::new(POLICY)?);
    let tools = Toolset::for_agent(library.agent.clone());
    let mut proxy = behind_proxy.shani(&["mcp", "--agent", AGENT, "--"])?;
    let mut proxied = Client::start(proxy.arg(env::current_exe()?).env(ROLE, SERVER))?;
    let mut direct = Client::start(&mut this_program_as(SERVER)?)?;

    for (case, rounds, sent, bytes) in [
        ("A result of 1 KB", 1_000, 0, 1_000),
        ("A result of 1 MB", 1_000, 0, 1_000_000),
        ("An argument of 1 MB", 100, 1_000_000, 1_000),
    ] {
        let arguments = json!({"bytes": bytes, "text": "x".repeat(sent)});
        let params = json!({"name": "read", "arguments": arguments});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let request = format!("{request}\n");
        let [direct, governed, proxied] = race(
            rounds,
            [
                &mut || direct.call(&request, bytes),
                &mut || Ok(tools.call_blocking("read", &arguments, || Ok::<_, Error>(()))?),
                &mut || proxied.call(&request, bytes),
            ],
        )?;
        let floor = Seconds(direct + governed);
        row(case, Seconds(proxied)).floor("a direct call and a governed one", floor, None);
    }
    Ok(())
}

struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
    reply: String,
}

impl Client {
    fn start(command: &mut Command) -> Result<Self> {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::with_capacity(1 << 16, server.stdout.take().context("no pipe")?);
        Ok(Self { server, replies, reply: String::new() })
    }

    fn call(&mut self, request: &str, bytes: usize) -> Result<()> {
        self.server.stdin.as_ref().context("no pipe")?.write_all(request.as_bytes())?;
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
pub fn server() -> Result<()> {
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
