use shani::{Error, governed};

#[governed(blast_radius = "limited", policy = "policies/shani.toml")]
fn refund(amount_eur: u32) -> Result<(), Error> {
    let _ = amount_eur;
    Ok(())
}

#[governed(blast_radius = "limited", skip(amount), policy = "policies/shani.toml")]
fn refund_quietly(amount: u32) -> Result<(), Error> {
    let _ = amount;
    Ok(())
}

#[governed(blast_radius = "limited", policy = "policies/shani.toml")]
fn credit(cents: u32) -> Result<(), Error> {
    let _ = cents;
    Ok(())
}

fn main() -> Result<(), Error> {
    refund(1)?;
    refund_quietly(1)?;
    credit(1)?;
    Ok(())
}
