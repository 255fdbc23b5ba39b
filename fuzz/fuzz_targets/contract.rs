//! Reads two specs, split at a zero byte, and compares them. Nothing may panic or hang, and a spec
//! that can be compared with itself must match itself.

#![no_main]

use libfuzzer_sys::fuzz_target;
use shani_core::contract::{Contract, Decision};

fuzz_target!(|text: &str| {
    let (old, new) = text.split_once('\0').unwrap_or((text, text));
    // Each is the other's sibling file, under any name.
    let read = |own, other: &str| Contract::parse_with(own, "spec", |_| Ok(other.to_owned()));
    let (Ok(old), Ok(new)) = (read(old, new), read(new, old)) else { return };
    for (before, after) in [(&old, &new), (&new, &old)] {
        if let Ok(verdict) = before.compare(after) {
            let _ = (verdict.text().to_string(), verdict.markdown().to_string());
        }
        if let Ok(verdict) = before.compare(before) {
            assert_eq!(verdict.decision, Decision::Allow, "{verdict}");
        }
    }
});
