use shani::{Error, governed};

#[governed]
fn missing() -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limted")]
fn mistyped_value() -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "everything")]
fn unknown_value() -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = limited)]
fn unquoted() -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limited", irreversable)]
fn mistyped_option() -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limited", irreversible = false)]
fn flag_with_value() -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "critical", blast_radius = "isolated")]
fn twice() -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limited", target)]
fn no_value() -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limited", name = "")]
fn empty() -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limited", skip = _client)]
fn no_list(_client: u8) -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limited", bind(_client))]
fn no_binding(_client: u8) -> Result<(), Error> { Ok(()) }

// The functions still exist, so calling them adds no error.
fn main() {
    let _ = (missing(), mistyped_option());
}
