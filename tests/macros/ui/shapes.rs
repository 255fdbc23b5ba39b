#![allow(unused)]

use shani::{Error, governed};

#[governed(blast_radius = "limited")]
struct NoFunction;

#[governed(blast_radius = "limited")]
const fn constant() -> Result<(), Error> { Ok(()) }

trait Tool {
    #[governed(blast_radius = "limited")]
    fn no_body(&self) -> Result<(), Error>;
}

#[governed(blast_radius = "limited")]
fn nothing_returned() {}

#[governed(blast_radius = "limited")]
#[governed(blast_radius = "critical")]
fn twice() -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limited")]
fn too_early() -> impl Future<Output = Result<(), Error>> {
    println!("this is an effect");
    async { Ok(()) }
}

macro_rules! pair {
    ($a:ident, $b:ident) => { ($a, $b) };
}

#[governed(blast_radius = "limited")]
fn hidden_names(pair!(a, b): (u8, u8)) -> Result<(), Error> { Ok(()) }

#[governed(blast_radius = "limited", replay)]
fn opaque_replay() -> Result<impl Sized, Error> { Ok(1) }

fn main() {}
