use shani::{require_governed, ungoverned};

#[require_governed]
struct Fleet;

#[require_governed(strict)]
impl Fleet {}

#[ungoverned]
fn status() {}

#[ungoverned(reason = " ")]
fn version() {}

#[ungoverned(because = "reads only")]
fn uptime() {}

#[ungoverned(reason = "reads only")]
struct Clock;

fn main() {
    let _ = (Fleet, Clock, status(), version(), uptime());
}
