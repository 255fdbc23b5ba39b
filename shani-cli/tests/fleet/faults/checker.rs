//! Holds an export against what the workers saw. It shares no code with the gate.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::worker::Seen;

pub struct Rules {
    /// The hash of the strict edition of the policy.
    pub strict: String,
    /// How many calls of `rationed` may run.
    pub ration: u64,
}

#[derive(Default)]
pub struct Checker {
    /// The promises that were broken.
    pub breaches: Vec<String>,
    /// How often each kind of thing happened.
    pub tally: BTreeMap<String, u64>,
    policies: HashSet<String>,
    requests: HashMap<String, Request>,
    uses_left: HashMap<String, u64>,
    calls: HashMap<String, Call>,
    /// The calls in doubt that no person has let be repeated yet.
    doubts: HashMap<(String, u64), HashSet<String>>,
}

#[derive(Default)]
struct Request {
    call: (String, u64),
    /// Each approver, and the hash that they signed.
    approvals: HashMap<String, String>,
    is_closed: bool,
}

#[derive(Default)]
struct Call {
    call: (String, u64),
    outcome: Option<String>,
    effects: u64,
}

impl Checker {
    pub fn check(export: &str, seen: &[Seen], rules: &Rules) -> Self {
        let mut checker = Self::default();
        for line in export.lines() {
            let line: Value = serde_json::from_str(line).unwrap();
            let record = &line["record"];
            for (kind, event) in record["event"].as_object().into_iter().flatten() {
                checker.read(kind, event, &text(&record["tool"]), rules);
            }
        }
        seen.iter().for_each(|seen| checker.compare(seen));
        for (decision, Call { outcome, effects, .. }) in std::mem::take(&mut checker.calls) {
            let is_consistent = match outcome.as_deref() {
                Some("completed") => effects == 1,
                Some("cancelled") => effects == 0,
                Some("in_doubt") => effects <= 1,
                _ => false,
            };
            checker.require(
                is_consistent,
                format_args!("{decision} ran {effects} times and is {outcome:?}"),
            );
        }
        checker
    }

    fn read(&mut self, kind: &str, event: &Value, tool: &str, rules: &Rules) {
        let call = || (tool.to_owned(), event["proposal"]["arguments"]["job"].as_u64().unwrap());
        self.count("records");
        match kind {
            "policy_loaded" => drop(self.policies.insert(text(&event["policy_hash"]))),
            "requested" => {
                self.requests
                    .insert(text(&event["id"]), Request { call: call(), ..Request::default() });
            }
            "expired" | "denied" => {
                let request = self.requests.get_mut(&text(&event["request"]));
                request.into_iter().for_each(|request| request.is_closed = true);
            }
            "acted" => {
                let (approve, grant) = (&event["act"]["approve"], &event["act"]["grant"]);
                if let Some(request) = self.requests.get_mut(&text(&approve["request"])) {
                    request
                        .approvals
                        .insert(text(&event["by"]["name"]), text(&approve["proposal_hash"]));
                }
                self.uses_left
                    .extend(grant["uses"].as_u64().map(|uses| (text(&grant["id"]), uses)));
            }
            "authorized" => self.authorized(event, call(), rules),
            "finished" => self.finished(text(&event["decision"]), text(&event["outcome"])),
            _ => {}
        }
    }

    fn authorized(&mut self, event: &Value, call: (String, u64), rules: &Rules) {
        let (ado, request) = (&event["ado"], text(&event["request"]));
        let (decision, policy) = (text(&ado["decision_id"]), text(&ado["policy_hash"]));
        self.require(
            self.policies.contains(&policy),
            format_args!("{decision} cites an unrecorded policy"),
        );

        let mut people = 0;
        if let Some(request) = self.requests.get_mut(&request).filter(|it| it.call == call) {
            let was_closed = std::mem::replace(&mut request.is_closed, true);
            people =
                request.approvals.values().filter(|hash| ado["proposal_hash"] == **hash).count();
            self.require(!was_closed, format_args!("{decision} spends a closed request"));
            self.count("requests spent");
        }
        let was_in_doubt = self.doubts.remove(&call).is_some_and(|doubts| !doubts.is_empty());
        if was_in_doubt && call.0 != "ping" && call.0 != "rationed" {
            self.require(people > 0, format_args!("{decision} repeats a call in doubt unasked"));
            self.count("doubts put to a person");
        }
        for authority in ado["authority"].as_array().into_iter().flatten() {
            let grant = self.uses_left.get_mut(&text(&authority["grant"]["id"]));
            if let Some(left) = grant.filter(|left| **left > 0) {
                (*left, people) = (*left - 1, people + 1);
                self.count("grant uses");
            }
        }
        let needed = match (call.0.as_str(), policy == rules.strict) {
            ("restart", true) => usize::MAX,
            ("wipe", _) => 2,
            ("release" | "restart", _) | ("transfer", true) => 1,
            _ => 0,
        };
        self.require(people >= needed, format_args!("{decision} lacks approvals"));
        if call.0 == "rationed" {
            let used = self.count("rations");
            self.require(used <= rules.ration, format_args!("{decision} is over the limit"));
        }
        let earlier = self.calls.insert(decision.clone(), Call { call, ..Call::default() });
        self.require(earlier.is_none(), format_args!("{decision} is authorized twice"));
    }

    fn finished(&mut self, decision: String, outcome: String) {
        self.count(&outcome);
        let Some(call) = self.calls.get_mut(&decision) else {
            return self.require(false, format_args!("{decision} ends without having begun"));
        };
        if outcome == "in_doubt" {
            self.doubts.entry(call.call.clone()).or_default().insert(decision.clone());
        } else if let Some(doubts) = self.doubts.get_mut(&call.call) {
            doubts.remove(&decision);
        }
        // A process that was taken for dead may come back, and say how its call ended.
        let earlier = call.outcome.replace(outcome).filter(|earlier| earlier != "in_doubt");
        self.require(earlier.is_none(), format_args!("{decision} ends twice"));
    }

    fn compare(&mut self, seen: &Seen) {
        let (kind, is_recorded) = match seen {
            Seen::Effect { decision, tool, job } => {
                let call =
                    self.calls.get_mut(decision).filter(|it| it.call == (tool.clone(), *job));
                ("effects", call.map(|call| call.effects += 1).is_some())
            }
            Seen::Pending { request } => ("told pending", self.requests.contains_key(request)),
            Seen::Approved { request, by } => {
                let request = self.requests.get(request);
                ("told approved", request.is_some_and(|it| it.approvals.contains_key(by)))
            }
            Seen::Unavailable { .. } => ("told unavailable", true),
        };
        self.count(kind);
        self.require(is_recorded, format_args!("the log lacks {seen:?}"));
    }

    fn count(&mut self, what: &str) -> u64 {
        *self.tally.entry(what.to_owned()).and_modify(|count| *count += 1).or_insert(1)
    }

    fn require(&mut self, holds: bool, breach: std::fmt::Arguments<'_>) {
        if !holds {
            self.breaches.push(breach.to_string());
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

#[test]
fn the_checker_finds_each_kind_of_breach() {
    use serde_json::json;
    let proposal = json!({ "arguments": { "job": 1 } });
    let authorized = |id: &str| {
        let ado = json!({ "decision_id": id, "policy_hash": "p", "proposal_hash": "h" });
        json!({ "authorized": { "ado": ado, "proposal": proposal, "request": "r" } })
    };
    let approve = json!({ "approve": { "request": "r", "proposal_hash": "h" } });
    let sound = vec![
        json!({ "policy_loaded": { "policy_hash": "p" } }),
        json!({ "requested": { "id": "r", "proposal": proposal } }),
        json!({ "acted": { "act": approve, "by": { "name": "alice" } } }),
        authorized("d"),
        json!({ "finished": { "decision": "d", "outcome": "completed" } }),
    ];
    let effect = |job| Seen::Effect { decision: "d".into(), tool: "release".into(), job };
    let breaches = |events: &[Value], seen: &[Seen]| {
        let line =
            |event| format!("{}\n", json!({ "record": { "event": event, "tool": "release" } }));
        let export: String = events.iter().map(line).collect();
        Checker::check(&export, seen, &Rules { strict: "s".into(), ration: 0 }).breaches.join("\n")
    };

    assert_eq!(breaches(&sound, &[effect(1)]), "");
    assert!(breaches(&sound, &[effect(1), effect(1)]).contains("ran 2 times"));
    assert!(breaches(&sound, &[effect(1), effect(2)]).contains("the log lacks"));
    let by_bob = Seen::Approved { request: "r".into(), by: "bob".into() };
    assert!(breaches(&sound, &[effect(1), by_bob]).contains("the log lacks"));
    let twice = [&sound[..], &[authorized("e")]].concat();
    assert!(breaches(&twice, &[effect(1)]).contains("spends a closed request"));
    for lost in 0..sound.len() {
        let rest = [&sound[..lost], &sound[lost + 1..]].concat();
        assert_ne!(breaches(&rest, &[effect(1)]), "", "without record {lost}");
    }
}
