//! Serving HTTP, for the console and the relay.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context as _, Result};
use axum::{Router, http::HeaderMap};

pub struct Server(TcpListener);

impl Server {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        TcpListener::bind(address).map(Self).with_context(|| format!("cannot listen on {address}"))
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.0.local_addr()?)
    }

    /// Serves until the process ends. Handlers must do blocking work on other threads.
    pub fn run(self, router: Router) -> Result<()> {
        self.0.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let serve = async { axum::serve(tokio::net::TcpListener::from_std(self.0)?, router).await };
        Ok(runtime.block_on(serve)?)
    }
}

/// A header's text. One that is present but is not text reads as empty.
pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
