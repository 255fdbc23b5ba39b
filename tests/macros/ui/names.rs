#![allow(unused)]

use shani::{Error, governed};

#[governed(blast_radius = "limited", skip(cleint), redact(crad))]
fn mistyped(client: u8, card: u64) -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limited", skip(card), redact(card))]
fn skipped_and_redacted(card: u64) -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limited", redact(card), show(card))]
fn redacted_and_shown(card: u64) -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limited", bind(host = "other"))]
fn bound_twice(host: &str) -> Result<(), Error> { Ok(()) }

struct Refund;

impl Refund {
    #[governed(blast_radius = "limited", skip(self))]
    fn call(&self) -> Result<(), Error> { Ok(()) }
}

fn main() {}
