use std::{fs, thread, time::Duration};

use shani::{Error, contract::LiveContract, contract_guard};

use crate::{V1, halted, renamed, unjudged};

#[contract_guard(V1, live)]
pub fn lookup(live: &LiveContract) -> Result<(), Error> {
    Ok(())
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let waited = (0..3000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        holds()
    });
    assert!(waited, "it never happened");
}

#[test]
fn a_change_to_the_file_stops_calls_until_it_is_undone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, V1).unwrap();
    let live = LiveContract::file(file.path()).interval(Duration::from_millis(10)).start().unwrap();
    lookup(&live).unwrap();
    fs::write(&file, renamed()).unwrap();
    eventually(|| lookup(&live).is_err());
    halted(lookup(&live));
    fs::write(&file, V1).unwrap();
    eventually(|| lookup(&live).is_ok());
}

#[test]
fn a_bad_read_keeps_the_last_good_copy_until_it_is_too_old() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(LiveContract::file(file.path()).start().unwrap_err().problem().contains("empty"));

    fs::write(&file, V1).unwrap();
    let patient = LiveContract::file(file.path()).start().unwrap();
    let hasty =
        LiveContract::file(file.path()).max_age(Duration::from_millis(200)).start().unwrap();
    fs::write(&file, "<html>").unwrap();
    assert!(patient.refresh().is_err() && hasty.refresh().is_err());
    lookup(&patient).unwrap();

    eventually(|| lookup(&hasty).is_err());
    let reason = unjudged(lookup(&hasty));
    assert!(reason.contains("max_age") && reason.contains("unknown format"), "{reason}");
    fs::write(&file, V1).unwrap();
    eventually(|| lookup(&hasty).is_ok());
}
