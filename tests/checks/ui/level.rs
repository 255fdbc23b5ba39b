use shani::{Error, governed};

#[governed(blast_radius = "critical", policy = "policies/shani.toml")]
fn fail_over() -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "significant", irreversible, policy = "policies/shani.toml")]
fn wipe_cache() -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "critical", irreversible, policy = "policies/shani.toml")]
fn drop_database() -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "limited", policy = "policies/shani.toml")]
fn run_payroll() -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "limited", decision_type = "policy_update", policy = "policies/production.toml")]
fn grant_admin() -> Result<(), Error> {
    Ok(())
}

fn main() -> Result<(), Error> {
    fail_over()?;
    wipe_cache()?;
    drop_database()?;
    run_payroll()?;
    grant_admin()?;
    Ok(())
}
