//! A scripted MCP server, on standard input and output or on loopback HTTP.
//!
//! It reads its pages of tools from `tools.json` for each request, and notes each line that it gets
//! in `received`.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    thread,
};

use serde_json::{Value, json};

/// With this variable set, the test named [`TEST`] is the server.
pub const VARIABLE: &str = "SHANI_TEST_MCP_SERVER";
pub const TEST: &str = "mcp::mock::serve";

#[test]
#[ignore = "not a test: it is the server that the proxy's tests start"]
fn serve() {
    if std::env::var_os(VARIABLE).is_none() {
        return;
    }
    // The test harness has printed a banner, as some real servers do.
    println!();
    fs::write("server.pid", std::process::id().to_string()).unwrap();
    for line in io::stdin().lines() {
        respond(Path::new("."), &line.unwrap()).iter().for_each(|reply| println!("{reply}"));
    }
    if Path::new("stubborn").exists() {
        thread::sleep(std::time::Duration::from_secs(120));
    }
    std::process::exit(0);
}

fn respond(folder: &Path, line: &str) -> Vec<String> {
    let log = fs::File::options().create(true).append(true).open(folder.join("received"));
    log.unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    let request: Value = serde_json::from_str(line).unwrap();
    let (id, params) = (&request["id"], &request["params"]);
    let reply = |result: Value| json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string();
    let notify =
        |method, params| json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string();
    let text = |text: &str| reply(json!({"content": [{"type": "text", "text": text}]}));

    match (request["method"].as_str().unwrap_or_default(), params["name"].as_str()) {
        ("initialize", _) => vec![reply(json!({
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "mock", "version": "1"},
        }))],
        ("tools/list", _) if folder.join("tools.raw").exists() => {
            let members = fs::read_to_string(folder.join("tools.raw")).unwrap();
            vec![reply(json!({"tools": [{"RAW": 0}]})).replace(r#""RAW":0"#, &members)]
        }
        ("tools/list", _) => {
            let pages: Value =
                serde_json::from_slice(&fs::read(folder.join("tools.json")).unwrap()).unwrap();
            let page = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
            let mut result = json!({"tools": pages[page]});
            if pages.get(page + 1).is_some() {
                result["nextCursor"] = (page + 1).to_string().into();
            }
            vec![reply(result)]
        }
        ("tools/call", Some("die")) => std::process::exit(3),
        ("tools/call", Some("babble")) => vec!["<html>".into()],
        ("tools/call", Some("hang")) => Vec::new(),
        ("tools/call", Some("fail")) => vec![reply(json!({"content": [], "isError": true}))],
        ("tools/call", Some("announce")) => {
            vec![notify("notifications/tools/list_changed", json!({})), text("announced")]
        }
        ("tools/call", Some("slow")) => {
            vec![
                notify("notifications/progress", json!({"progressToken": 1, "progress": 1})),
                text("done"),
            ]
        }
        ("tools/call", Some(name)) => vec![text(&format!("{name} ran"))],
        ("", _) => Vec::new(),
        _ if id.is_null() => Vec::new(),
        (_, _) => vec![
            json!({"jsonrpc": "2.0", "id": id, "method": "roots/list"}).to_string(),
            format!(
                r#"{{"result": {{"z": 1e2, "a": 18446744073709551617}}, "id": {id}, "jsonrpc": "2.0"}}"#
            ),
        ],
    }
}

/// Serves streamable HTTP on loopback, noting each request's headers in `headers`. Gives the URL.
pub fn serve_http(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().for_each(|it| _ = exchange(&folder, &it.unwrap())));
    url
}

fn exchange(folder: &Path, mut stream: &TcpStream) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head)? > "\r\n".len() {}
    let head = head.to_lowercase();
    fs::File::options()
        .create(true)
        .append(true)
        .open(folder.join("headers"))?
        .write_all(head.as_bytes())?;
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = io::read_to_string(reader.take(length.unwrap_or(0)))?;

    let replies = head.starts_with("post").then(|| respond(folder, &body));
    let status = match &replies {
        _ if body.contains("\"hang\"") => "500 Internal Server Error",
        None => "405 Method Not Allowed",
        Some(replies) if replies.is_empty() => "202 Accepted",
        Some(_) => "200 OK\r\nContent-Type: text/event-stream\r\nMcp-Session-Id: s-1",
    };
    let events: String = replies.iter().flatten().map(|it| format!("data: {it}\n\n")).collect();
    let length = events.len();
    write!(
        stream,
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{events}"
    )
}
