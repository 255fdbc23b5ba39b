#![deny(deprecated)]

use shani::{Error, governed};

#[governed(blast_radius = "limited", policy = "policies/shani.toml")]
fn transfer(amount: u32) -> Result<(), Error> {
    let _ = amount;
    Ok(())
}

fn main() -> Result<(), Error> {
    transfer(1)?;
    Ok(())
}
