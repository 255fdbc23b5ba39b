//! Stands between one client and one server: judges each `tools/call`, and passes the rest on.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    io::Write,
    rc::Rc,
};

use serde_json::Value;
use shani_core::{
    gate::Ending,
    toolset::mcp::{Catalog, ToolServer},
};
use tokio::{
    sync::Notify,
    task::{AbortHandle, spawn_local},
};

use super::{
    lines::Line,
    link::{Link, Reply},
    message::{
        self, FromClient, INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, Id, PARSE_ERROR,
        ToolCall,
    },
    server::Output,
};

/// How many of the client's requests may be unanswered at once.
pub const MAX_IN_FLIGHT: usize = 10_000;

pub struct Proxy {
    catalog: Catalog,
    link: Rc<Link>,
    /// Each request of the client's has a task, so that one that waits holds up no other.
    requests: RefCell<HashMap<Id, AbortHandle>>,
    answered: Notify,
    client_left: Cell<bool>,
}

impl Proxy {
    pub fn new(catalog: Catalog, link: Rc<Link>) -> Rc<Self> {
        let (requests, answered, client_left) = Default::default();
        Rc::new(Self { catalog, link, requests, answered, client_left })
    }

    pub fn on_client(self: &Rc<Self>, line: Line) {
        // Some servers also end a line at a carriage return, and would find a second message in it.
        let line = match line {
            Ok(line) if line.contains('\r') => line.replace('\r', " "),
            Ok(line) => line,
            Err(why) => return self.write(&message::error(None, PARSE_ERROR, why)),
        };
        let message = match serde_json::from_str::<FromClient<'_>>(&line) {
            Ok(message) if line.trim_start().starts_with('{') => message,
            _ => return self.reject(&line),
        };
        match (message.id.clone(), message.method.as_deref()) {
            _ if message.is_reply() => self.link.send(line),
            (_, None) | (None, Some("tools/call")) => self.reject(&line),
            (None, Some("notifications/cancelled")) => {
                if message.cancelled_request().is_some_and(|id| self.cancel(&id)) {
                    self.link.send(line);
                }
            }
            (None, Some(_)) => self.link.send(line),
            (Some(id), Some(method)) => match (self.admit(&id), method) {
                (Err(why), _) => self.write(&message::error(Some(&id), INVALID_REQUEST, why)),
                (Ok(()), "tools/call") => match ToolCall::parse(message.params) {
                    Ok(call) => self.answer(id.clone(), self.clone().call(id, call, line)),
                    Err(why) => self.write(&message::error(Some(&id), INVALID_PARAMS, &why)),
                },
                (Ok(()), "tools/list") => {
                    let reply = self.link.request(id.clone(), line);
                    self.answer(id, self.clone().list(reply));
                }
                (Ok(()), _) => {
                    let reply = self.link.request(id.clone(), line);
                    self.answer(id, async { Ok(reply.await?.line) });
                }
            },
        }
    }

    pub fn on_server(&self, output: Output) {
        if let Some(message) = self.link.receive(output) {
            if message.tools_changed {
                self.catalog.invalidate();
            }
            self.write(&message.line);
        }
    }

    /// From now on no call runs after a wait, since nobody would see its result.
    pub fn on_client_left(&self) {
        self.client_left.set(true);
    }

    /// Ends when every request has its answer.
    pub async fn idle(&self) {
        while !self.requests.borrow().is_empty() {
            self.answered.notified().await;
        }
    }

    /// Answers every request that is left with an error.
    pub fn abandon(&self, why: &str) {
        for (id, task) in self.requests.take() {
            task.abort();
            self.write(&message::error(Some(&id), INTERNAL_ERROR, why));
        }
    }

    async fn call(self: Rc<Self>, id: Id, call: ToolCall, line: String) -> Result<String, String> {
        let server = Behind { proxy: &self, call: &call };
        let permit = match self.catalog.authorize(&server, &call.name, &call.arguments).await {
            Ok(permit) => permit,
            Err(refusal) => return Ok(call.refusal(&id, &refusal.to_string())),
        };
        let reply = self.link.request(id, line).await;
        let ending = match &reply {
            Ok(Reply { failed: false, .. }) => Ending::Returned(None),
            Ok(Reply { failed: true, .. }) => Ending::Failed,
            Err(_) => Ending::Unknown,
        };
        permit.finish(ending).await;
        Ok(reply?.line)
    }

    /// Calls are judged against the definitions that the client was shown.
    async fn list(
        self: Rc<Self>,
        reply: impl Future<Output = Result<Reply, String>>,
    ) -> Result<String, String> {
        let reply = reply.await?;
        if !reply.failed {
            let page = message::result(&reply.line)?;
            self.catalog.observe(page).await.map_err(|refusal| refusal.to_string())?;
        }
        Ok(reply.line)
    }

    fn admit(&self, id: &Id) -> Result<(), &'static str> {
        let requests = self.requests.borrow();
        if requests.contains_key(id) || self.link.is_waiting_for(id) {
            Err("a request with this id is still unanswered")
        } else if requests.len() >= MAX_IN_FLIGHT {
            Err("10,000 requests are unanswered; send this one again later")
        } else {
            Ok(())
        }
    }

    fn answer(
        self: &Rc<Self>,
        id: Id,
        reply: impl Future<Output = Result<String, String>> + 'static,
    ) {
        let (proxy, key) = (self.clone(), id.clone());
        let task = spawn_local(async move {
            let reply = reply.await;
            proxy.write(
                &reply.unwrap_or_else(|why| message::error(Some(&id), INTERNAL_ERROR, &why)),
            );
            proxy.requests.borrow_mut().remove(&id);
            proxy.answered.notify_one();
        });
        self.requests.borrow_mut().insert(key, task.abort_handle());
    }

    /// Drops a request, and says whether the server has it. Tasks share this thread, so one that
    /// is aborted takes no further step.
    fn cancel(&self, id: &Id) -> bool {
        let Some(task) = self.requests.borrow_mut().remove(id) else { return false };
        task.abort();
        self.link.forget(id)
    }

    fn reject(&self, line: &str) {
        const WHY: &str = "expected one JSON-RPC 2.0 message; batches, repeated or unknown \
                           members, and a tools/call with no id are not passed on";
        self.write(&match serde_json::from_str::<Value>(line) {
            Ok(message) => {
                let id = serde_json::from_value(message["id"].clone()).ok();
                message::error(id.as_ref(), INVALID_REQUEST, WHY)
            }
            Err(error) => message::error(None, PARSE_ERROR, &error.to_string()),
        });
    }

    /// Blocks while the client does not read, which holds the server back in turn.
    fn write(&self, line: &str) {
        if std::io::stdout().write_all(line.as_bytes()).is_err() {
            self.on_client_left();
        }
    }
}

/// The server, as one call reaches it.
struct Behind<'a> {
    proxy: &'a Proxy,
    call: &'a ToolCall,
}

impl ToolServer for Behind<'_> {
    async fn list_tools(&self, cursor: Option<String>) -> Result<Value, String> {
        self.proxy.link.tools(&self.call.meta, cursor).await
    }

    fn caller_left(&self) -> bool {
        self.proxy.client_left.get()
    }
}
