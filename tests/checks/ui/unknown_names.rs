use shani::{Error, governed};

#[governed(blast_radius = "limited", agent = "ops/v2", policy = "policies/shani.toml")]
fn restart() -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "limited", agent = "billing", policy = "policies/shani.toml")]
fn invoice() -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "limited", decision_type = "remedation", policy = "policies/shani.toml")]
fn drain() -> Result<(), Error> {
    Ok(())
}

fn main() -> Result<(), Error> {
    restart()?;
    invoice()?;
    drain()?;
    Ok(())
}
