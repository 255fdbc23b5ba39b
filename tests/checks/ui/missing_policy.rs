use shani::{Error, governed};

#[governed(blast_radius = "limited", policy = "policies/absent.toml")]
fn restart() -> Result<(), Error> {
    Ok(())
}

fn main() -> Result<(), Error> {
    restart()?;
    Ok(())
}
