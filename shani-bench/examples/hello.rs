//! The hello-world whose build is timed.

#[shani::governed(blast_radius = "isolated")]
fn greet(name: &str) -> Result<(), shani::Error> {
    println!("Hello, {name}");
    Ok(())
}

fn main() -> Result<(), shani::Error> {
    shani::Gate::open("shani.toml")?.install("hello")?;
    greet("world")
}
