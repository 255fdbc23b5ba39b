//! `console`.

use std::{io::Write, net::Ipv4Addr};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Outcome;
use crate::{
    console::{self, Access},
    context::Context,
    output::{BOLD, DIM},
    server::Server,
};

/// Serve a web page on this machine, to answer requests, steer calls and read the log
#[derive(Args)]
#[command(after_help = "Example:\n  shani console --port 7457")]
pub struct Console {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
}

impl Console {
    pub fn run(self, context: &Context) -> Result<Outcome> {
        let operator = context.operator()?;
        let server = Server::bind((Ipv4Addr::LOCALHOST, self.port.unwrap_or(0)).into())?;
        let access = Access::generate()?;
        let url = access.link(server.address()?);
        let router = console::start(operator, access)?;
        context.print(&json!({ "url": url }), |out| {
            writeln!(out, "Open this link to sign in:\n\n  {BOLD}{url}{BOLD:#}\n")?;
            writeln!(out, "{DIM}Whoever has it acts with your key, until you press Ctrl-C.{DIM:#}")
        })?;
        server.run(router).map(|()| Outcome::Success)
    }
}
