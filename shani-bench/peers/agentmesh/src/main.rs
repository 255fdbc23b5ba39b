//! agentmesh's `policy` decision, or its whole `call` with a file log.

use std::{fs, hint::black_box};

use agentmesh::{AgentMeshClient, AuditSink, FileAuditSink, policy::PolicyEngine};
use serde_json::json;

include!("../../fastest.rs");

/// agentmesh has no comparisons, so its rules match on the name alone.
fn policy() {
    for rules in [10, 1_000] {
        let rule = |n| format!("- {{ name: r{n}, type: approval, actions: [tool_{n}] }}\n");
        let (engine, list) = (PolicyEngine::new(), (0..rules).map(rule).collect::<String>());
        engine.load_from_yaml(&format!("version: '1'\nagent: bench\npolicies:\n{list}")).unwrap();
        let tool = format!("tool_{}", rules / 2);
        let decide = || assert!(!engine.evaluate(black_box(&tool), None).is_allowed());
        let (peer, seconds) = ("agentmesh 4.0, names only", fastest(200, 500, decide));
        println!("{}", json!({"work": rules.to_string(), "peer": peer, "seconds": seconds}));
    }
}

fn call() {
    for entries in [1_000, 90_000] {
        let (client, folder) =
            (AgentMeshClient::new("bench").unwrap(), tempfile::tempdir().unwrap());
        let govern = || client.execute_with_governance("drain", None).audit_entry;
        let (path, earlier) = (folder.path().join("log"), (0..entries).map(|_| govern()));
        fs::write(&path, serde_json::to_vec(&Vec::from_iter(earlier)).unwrap()).unwrap();
        let log = FileAuditSink::new(path);
        let seconds = fastest(10, 1, || log.record(&govern()).unwrap());
        let peer = format!("agentmesh 4.0, unsigned, at {entries} entries");
        println!("{}", json!({"work": "call", "peer": peer, "seconds": seconds}));
    }
}

fn main() {
    if std::env::args().any(|argument| argument == "policy") { policy() } else { call() }
}
