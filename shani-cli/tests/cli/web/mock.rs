//! A server on loopback that stands in for Slack, or for a webhook's receiver.

use std::{
    collections::VecDeque,
    net::TcpListener,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
};
use serde_json::Value;

pub struct Mock {
    pub address: String,
    received: mpsc::Receiver<Received>,
}

pub struct Received {
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Received {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn json(&self) -> Value {
        self.body.parse().unwrap()
    }
}

impl Mock {
    /// Gives these statuses and bodies in turn, and then succeeds. It asks for retries at once.
    pub fn replying(replies: &[(u16, &'static str)]) -> Self {
        let replies = Arc::new(Mutex::new(VecDeque::from(replies.to_vec())));
        let (sender, received) = mpsc::channel();
        let router = Router::new().fallback(move |uri: Uri, headers, body| async move {
            let _ = sender.send(Received { path: uri.path().into(), headers, body });
            let reply = replies.lock().unwrap().pop_front();
            let (status, body) = reply.unwrap_or((200, r#"{"ok":true}"#));
            let headers = [("retry-after", "0"), ("location", "/elsewhere")];
            (StatusCode::from_u16(status).unwrap(), headers, body)
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        listener.set_nonblocking(true).unwrap();
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let listener = || tokio::net::TcpListener::from_std(listener).unwrap();
            runtime.unwrap().block_on(async { axum::serve(listener(), router).await })
        });
        Self { address, received }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    #[track_caller]
    pub fn next(&self) -> Received {
        self.received.recv_timeout(Duration::from_secs(60)).expect("a request within a minute")
    }

    /// What has come in and was not yet taken.
    pub fn rest(&self) -> Vec<Received> {
        self.received.try_iter().collect()
    }
}
