use std::{
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::SeqCst},
    },
    time::Duration,
};

use rmcp::{
    ErrorData, RoleClient, ServerHandler, ServiceExt,
    handler::server::wrapper::Parameters,
    model::{CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, ContentBlock},
    schemars,
    service::{PeerRequestOptions, RunningService},
    tool, tool_handler, tool_router,
};
use serde_json::json;
use shani::{
    Agent, RequestId, Toolset,
    audit::Status,
    contract_guard, governed,
    rmcp::Server,
    testing::{AGENT, Reply, TestGate},
};

use crate::endings;

const OLD: &str = "{type: object, properties: {status: {type: string}}, required: [status]}";
const NEW: &str = "{type: object, properties: {state: {type: string}}, required: [state]}";

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Host {
    host: String,
}

#[derive(Clone, Default)]
struct Ops {
    runs: Arc<AtomicU8>,
}

impl Ops {
    fn run(&self, host: &str) -> String {
        self.runs.fetch_add(1, SeqCst);
        format!("ran on {host}")
    }
}

#[tool_router]
impl Ops {
    #[tool]
    #[governed(blast_radius = "significant", skip(self), target = request.host)]
    async fn below(&self, Parameters(request): Parameters<Host>) -> Result<String, String> {
        Ok(self.run(&request.host))
    }

    #[governed(blast_radius = "significant", skip(self), on_refusal = shani::rmcp::refusal)]
    #[tool]
    async fn above(&self, request: Parameters<Host>) -> Result<CallToolResult, ErrorData> {
        Ok(CallToolResult::success(vec![ContentBlock::text(self.run(&request.0.host))]))
    }

    #[tool]
    #[contract_guard(OLD, NEW)]
    async fn guarded_below(&self) -> Result<String, String> {
        Ok(self.run("nothing"))
    }

    #[contract_guard(OLD, NEW, on_refusal = shani::rmcp::refusal)]
    #[tool]
    async fn guarded_above(&self) -> Result<CallToolResult, ErrorData> {
        Ok(CallToolResult::success(vec![ContentBlock::text(self.run("nothing"))]))
    }

    #[contract_guard(OLD, NEW)]
    #[tool]
    #[governed(blast_radius = "significant", skip(self))]
    async fn between(&self) -> Result<String, String> {
        Ok(self.run("nothing"))
    }

    /// Wipes a disk.
    #[tool(annotations(destructive_hint = true))]
    async fn plain(&self, Parameters(request): Parameters<Host>) -> String {
        self.run(&request.host)
    }
}

#[tool_handler]
impl ServerHandler for Ops {}

type Client = RunningService<RoleClient, ()>;

async fn connect(server: impl ServerHandler) -> Client {
    let (near, far) = tokio::io::duplex(1 << 16);
    tokio::spawn(async { server.serve(far).await.unwrap().waiting().await });
    ().serve(near).await.unwrap()
}

fn request(tool: &'static str) -> CallToolRequestParams {
    let arguments = json!({"host": "web-1"}).as_object().unwrap().clone();
    CallToolRequestParams::new(tool).with_arguments(arguments)
}

/// The text that the model gets.
async fn call(client: &Client, tool: &'static str) -> Result<String, String> {
    let result = client.call_tool(request(tool)).await.unwrap();
    let text = result.content[0].as_text().unwrap().text.clone();
    if result.is_error == Some(true) { Err(text) } else { Ok(text) }
}

async fn asked(gate: &TestGate) -> RequestId {
    loop {
        match gate.asked().first() {
            Some(request) => return request.id,
            None => tokio::time::sleep(Duration::from_millis(5)).await,
        }
    }
}

#[tokio::test]
async fn the_attributes_work_on_either_side_of_tool() {
    let (gate, ops) = (TestGate::new(), Ops::default());
    let client = connect(Server::scoped(ops.clone(), gate.agent(AGENT).unwrap())).await;
    for tool in ["below", "above"] {
        assert!(call(&client, tool).await.unwrap_err().starts_with("Pending"));
        gate.approvals().approve(gate.asked().pop().unwrap().id, "first", "").unwrap();
        assert_eq!(call(&client, tool).await.unwrap(), "ran on web-1");
    }
    for tool in ["guarded_below", "guarded_above", "between"] {
        assert!(call(&client, tool).await.unwrap_err().contains("status"));
    }
    assert_eq!((ops.runs.load(SeqCst), gate.asked().len()), (2, 2));
}

#[tokio::test]
async fn one_wrapper_governs_a_whole_server() {
    let (gate, ops) = (TestGate::new(), Ops::default());
    let toolset = Toolset::for_agent(gate.agent(AGENT).unwrap());
    let client = connect(Server::governed(ops.clone(), toolset)).await;
    assert_eq!(client.list_all_tools().await.unwrap().len(), 6);
    let actions = gate.audit().actions().unwrap();
    assert_eq!(actions.iter().filter(|action| action.status == Status::Pinned).count(), 6);

    gate.reply_next(Reply::Approve);
    assert_eq!(call(&client, "plain").await.unwrap(), "ran on web-1");
    assert!(call(&client, "plain").await.unwrap_err().starts_with("Pending"));
    assert!(call(&client, "missing").await.unwrap_err().contains("lists no tool"));
    let request = &gate.asked()[0];
    assert_eq!((&*request.description, request.dsal.get()), ("Wipes a disk.", 3));
    assert_eq!(endings(&gate), [("plain".into(), Status::Completed)]);
}

fn wrapped(tool: &str, ops: &Ops, agent: Agent) -> Server<Ops> {
    match tool {
        "plain" => Server::governed_unpinned(ops.clone(), Toolset::for_agent(agent)),
        _ => Server::scoped(ops.clone(), agent),
    }
}

#[tokio::test]
async fn a_cancelled_request_never_runs_and_racing_retries_run_once() {
    for tool in ["below", "plain"] {
        let (gate, ops) = (TestGate::new(), Ops::default());
        let agent = gate.agent(AGENT).unwrap();
        let client = connect(wrapped(tool, &ops, agent.wait(Duration::from_secs(20)))).await;
        let message = ClientRequest::CallToolRequest(CallToolRequest::new(request(tool)));
        let waiting = client.send_cancellable_request(message, PeerRequestOptions::no_options());
        let (waiting, id) = (waiting.await.unwrap(), asked(&gate).await);
        waiting.cancel(None).await.unwrap();
        // The server takes messages in order, so it has seen the cancellation when this returns.
        client.list_all_tools().await.unwrap();

        gate.approvals().approve(id, "first", "").unwrap();
        tokio::time::sleep(Duration::from_millis(200)).await;
        assert_eq!(ops.runs.load(SeqCst), 0);

        let client = connect(wrapped(tool, &ops, agent)).await;
        let (one, other) = tokio::join!(call(&client, tool), call(&client, tool));
        assert_ne!(one.is_ok(), other.is_ok());
        assert_eq!(ops.runs.load(SeqCst), 1);
    }
}

#[tokio::test]
async fn a_request_never_runs_after_its_session_has_ended() {
    let check = async |tool| {
        let (gate, ops) = (TestGate::new(), Ops::default());
        let agent = gate.agent(AGENT).unwrap().wait(Duration::from_secs(20));
        let (near, far) = tokio::io::duplex(1 << 16);
        let (server, client) = tokio::join!(wrapped(tool, &ops, agent).serve(far), ().serve(near));
        let (server, client) = (server.unwrap(), client.unwrap());
        let message = ClientRequest::CallToolRequest(CallToolRequest::new(request(tool)));
        let waiting = client.send_cancellable_request(message, PeerRequestOptions::no_options());
        let (_waiting, id) = (waiting.await.unwrap(), asked(&gate).await);
        client.cancel().await.unwrap();
        server.waiting().await.unwrap();

        gate.approvals().approve(id, "first", "").unwrap();
        tokio::time::sleep(Duration::from_millis(200)).await;
        assert_eq!(ops.runs.load(SeqCst), 0);
    };
    tokio::join!(check("below"), check("plain"));
}
