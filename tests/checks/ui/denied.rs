use shani::{Error, governed};

#[governed(blast_radius = "limited", decision_type = "delegation", policy = "policies/shani.toml")]
fn hand_over() -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "limited", policy = "policies/shani.toml")]
fn delete_backup() -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "limited", policy = "policies/production.toml")]
fn vacuum() -> Result<(), Error> {
    Ok(())
}

fn main() -> Result<(), Error> {
    hand_over()?;
    delete_backup()?;
    vacuum()?;
    Ok(())
}
