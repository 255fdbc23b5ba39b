use shani::{Error, governed};

#[governed(blast_radius = "limited", policy = "policies/no_agents.toml")]
fn restart() -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "limited", policy = "policies/no_agents.toml")]
fn drain() -> Result<(), Error> {
    Ok(())
}

fn main() -> Result<(), Error> {
    restart()?;
    drain()?;
    Ok(())
}
