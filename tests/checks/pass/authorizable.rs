//! Each of these is denied some calls, or would be without one detail, and must still compile.
#![deny(warnings)]

use shani::{Error, Evidence, governed, require_governed, ungoverned};

#[governed(blast_radius = "limited", bind(amount = cents / 100), policy = "policies/shani.toml")]
fn refund(cents: u32) -> Result<u32, Error> {
    Ok(cents)
}

#[governed(blast_radius = "limited", evidence = alerts, policy = "policies/shani.toml")]
fn isolate(alerts: &[Evidence]) -> Result<usize, Error> {
    Ok(alerts.len())
}

#[governed(blast_radius = "limited", target = table, policy = "policies/production.toml")]
fn vacuum(table: &str) -> Result<usize, Error> {
    Ok(table.len())
}

#[require_governed]
mod tools {
    use super::*;

    #[governed(blast_radius = "significant", policy = "policies/production.toml")]
    pub fn drain() -> Result<u8, Error> {
        Ok(helper())
    }

    #[ungoverned(reason = "reads only")]
    pub fn status() -> u8 {
        helper()
    }

    fn helper() -> u8 {
        1
    }
}

fn main() {
    assert!(refund(1).is_err() && isolate(&[]).is_err() && vacuum("t").is_err());
    assert!(tools::drain().is_err(), "there is no gate");
    assert_eq!(tools::status(), 1);
}
