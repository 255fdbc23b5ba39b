//! `audit`.

use std::fs::{self, File};

use serde_json::{Value, json};
use shani::{Error, audit::Status, governed};

use crate::support::{POLICY, Project, Run};

#[governed(blast_radius = "isolated", target = path)]
fn read_page(path: &str) -> Result<(), Error> {
    Ok(())
}

#[governed(blast_radius = "critical")]
fn drop_table() -> Result<(), Error> {
    Ok(())
}

/// `ops` has read two pages, and `intern` has read one and been denied.
fn with_history() -> Project {
    let project = Project::with_policy(&format!("{POLICY}[agents.intern]\ngranted_dsal = 0"));
    let (ops, intern) = (project.agent(), project.gate().agent("intern").unwrap());
    ops.in_scope(|| read_page("/one")).unwrap();
    intern.in_scope(|| read_page("/two")).unwrap();
    intern.in_scope(drop_table).unwrap_err();
    ops.in_scope(|| read_page("/three")).unwrap();
    project
}

fn actions(project: &Project, filter: &[&str]) -> Vec<Value> {
    let openings = project.json(&[&["audit", "log"], filter].concat());
    let openings = openings.as_array().unwrap().iter();
    openings.flat_map(|opening| opening["actions"].as_array().unwrap().clone()).collect()
}

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.path(name)).unwrap()
}

#[test]
fn the_json_log_groups_actions_by_opening() {
    let log = with_history().json(&["audit", "log", "--status", "authorized,denied"]);

    let [ops, intern] = log.as_array().unwrap().as_slice() else { panic!("{log}") };
    assert!(ops["session"].is_string() && ops["started_at"].is_string());
    let (authorized, denied) = (&ops["actions"][1], &intern["actions"][1]);
    assert_eq!(
        (&authorized["step"], &authorized["target"]),
        (&json!("read_page"), &json!("/three"))
    );
    for field in ["decision_id", "authority", "dsal", "proposal_hash", "signature", "issued_at"] {
        assert!(!authorized[field].is_null(), "{field}");
    }
    assert!(denied["status"] == "DENIED" && denied["reason"].is_string());
}

#[test]
fn a_log_that_outgrows_memory_is_grouped_as_the_library_groups_it() {
    let project = Project::with_policy(&format!("durability = 'process'\n{POLICY}"));
    let replicas = [project.agent(), project.agent(), project.agent()];
    for page in 0..900 {
        replicas[page % 3].in_scope(|| read_page(&format!("/{page:0>2000}"))).unwrap();
    }
    let openings = replicas[0].gate().audit().openings(|_| true).unwrap();

    let run = project.shani(&["audit", "log", "--format", "json"]).exits(0);

    assert!(run.stdout.len() > 2 << 20);
    assert!(run.json() == serde_json::to_value(&openings).unwrap());
    let rows = project.shani(&["audit", "log", "--tool", "read_page"]).stdout.lines().count();
    assert_eq!(rows, 1 + 2 * 900);
}

#[test]
fn filters_combine() {
    let project = with_history();
    let count = |filter: &[&str]| actions(&project, filter).len();
    assert_eq!(count(&["--agent", "int*"]), 3);
    assert_eq!(count(&["--tool", "read_page", "--status", "AUTHORIZED"]), 3);
    assert_eq!(count(&["--agent", "intern", "--status", "denied", "--status", "in-doubt"]), 1);
    assert_eq!(count(&["--since", "1h"]), count(&[]));
    assert_eq!(
        count(&["--until", "2020-01-01"]) + count(&["--since", "2999-01-01T00:00+02:00"]),
        0
    );
    let at =
        actions(&project, &["--status", "denied"])[0]["timestamp"].as_str().unwrap().to_owned();
    assert_eq!(count(&["--status", "denied", "--since", &at]), 1);
    assert_eq!(count(&["--status", "denied", "--until", &at]), 0);

    let latest = project.shani(&["audit", "log", "--status", "authorized", "-n", "2"]).exits(0);
    assert!(!latest.says("/two").says("/three").stdout.contains("/one"));
    assert_eq!(actions(&project, &["-n", "1"])[0]["status"], Status::Completed.as_str());
    project.shani(&["audit", "log", "--agent", "nobody"]).exits(0).says("No record matches.");
}

#[test]
fn a_bad_filter_says_what_is_expected() {
    let log =
        |filter: [&str; 2]| Project::new().shani(&[["audit", "log"], filter].concat()).exits(2);
    log(["--status", "fine"]).says("authorized, denied");
    log(["--since", "yesterday"]).says("a time ago");
    log(["--until", "2027-05-02T14:00"]).says("with its zone");
    log(["--limit", "0"]);
}

#[test]
fn an_export_verifies_elsewhere_with_the_public_key_alone() {
    let (project, auditor) = (with_history(), Project::empty());
    let export = project.shani(&["audit", "export"]).exits(0).stdout;
    let key = project.shani(&["key", "gate"]).stdout;
    let verify = |export: &str| {
        auditor.write("audit.jsonl", export);
        auditor.shani(&["audit", "verify", "--file", "audit.jsonl", "--key", key.trim()])
    };

    verify(&export).exits(0).says("Verified");
    verify(&format!("\u{feff}{}", export.replace('\n', "\r\n"))).exits(0);
    auditor.shani(&["audit", "verify", "--file", "audit.jsonl"]).exits(1).says("--key");
    let mut piped = project.command(&["audit", "verify", "--file", "-"]);
    Run::of(piped.stdin(File::open(auditor.path("audit.jsonl")).unwrap())).exits(0);

    verify(export.trim_end().rsplit_once('\n').unwrap().0).exits(1).says("cut short");
    verify(&export.replace("/two", "/too")).exits(1).says("Not verified: record");
    let json = project.shani(&["audit", "verify", "--format", "json", "--file", "shani.toml"]);
    assert_eq!(json.exits(1).json()["verified"], false);
    auditor
        .shani(&["audit", "verify", "--file", "missing"])
        .exits(2)
        .says("missing cannot be read");
    auditor.shani(&["audit", "verify", "--file", "audit.jsonl", "--key", "did:key:x"]).exits(2);
}

#[test]
fn a_head_kept_elsewhere_shows_an_older_copy() {
    let project = with_history();
    project.shani(&["audit", "export", "--output", "old.jsonl"]).exits(0).says("Exported");
    project.agent().in_scope(|| read_page("/four")).unwrap();
    project.write("head", format!("\u{feff}{}", project.shani(&["audit", "head"]).exits(0).stdout));
    project.agent().in_scope(|| read_page("/five")).unwrap();

    assert_eq!(project.json(&["audit", "verify", "--head", "head"])["verified"], true);
    let old = ["audit", "verify", "--head", "head", "--file", "old.jsonl"];
    project.shani(&old).exits(1).says("does not hold the given head");
    project.shani(&["audit", "verify", "--head", "old.jsonl"]).exits(2).says("shani audit head");
    project.write("head", b"\xff\xfe{\0");
    project.shani(&["audit", "verify", "--head", "head"]).exits(2).says("UTF-8");
}

#[test]
fn a_failed_export_leaves_the_good_one_and_nothing_else() {
    let project = with_history();
    fs::create_dir(project.path("out")).unwrap();
    let export = ["audit", "export", "--output", "out/audit.jsonl"];
    project.shani(&export).exits(0);
    let good = read(&project, "out/audit.jsonl");

    Run::of(project.command(&export).env("SHANI_KEYS", project.path("other"))).exits(1);
    project.shani(&["audit", "export", "--output", "out"]).exits(2).says("nothing was exported");
    project.shani(&["audit", "export", "--output", "out/no/such.jsonl"]).exits(2);

    assert_eq!(read(&project, "out/audit.jsonl"), good);
    assert_eq!(fs::read_dir(project.path("out")).unwrap().count(), 1);
}

#[test]
fn an_empty_log_has_no_head_and_no_export() {
    let project = Project::new();
    project.shani(&["audit", "verify"]).exits(0).says("The log is empty");
    assert_eq!(project.json(&["audit", "log"]), json!([]));
    project.shani(&["audit", "head"]).exits(2).says("empty");
    project.shani(&["audit", "export", "--output", "audit.jsonl"]).exits(2).says("empty");
    assert!(!project.path("audit.jsonl").exists());
}

#[test]
fn a_deleted_store_fails_until_the_loss_is_accepted() {
    let project = with_history();
    project.shani(&["audit", "accept"]).exits(0).says("nothing to accept");
    fs::remove_dir_all(project.path(".shani")).unwrap();
    project.shani(&["audit", "verify"]).exits(1).says("shani audit accept");
    assert_eq!(project.shani(&["audit", "head"]).exits(1).stdout, "");

    project.shani(&["audit", "accept", "--note", "disk died"]).exits(0).says("Accepted a gap");

    project.shani(&["audit", "verify"]).exits(0).says("accepted 1 gap");
    project.shani(&["audit", "log", "--status", "gap_accepted"]).says("disk died");
}
