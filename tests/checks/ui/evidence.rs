use shani::{Error, governed};

#[governed(blast_radius = "limited", policy = "policies/shani.toml")]
fn isolate() -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "limited", decision_type = "network_action", policy = "policies/production.toml")]
fn block_ip() -> Result<(), Error> {
    Ok(())
}

fn main() -> Result<(), Error> {
    isolate()?;
    block_ip()?;
    Ok(())
}
