//! One policy decision in shani, Cedar and agentmesh, side by side.
//!
//! Each policy has one rule per tool, and the call is to the tool in the middle. Requests are built
//! before the clock starts. agentmesh has no comparisons, so its rules match on the name alone.

use std::{hint::black_box, time::Instant};

use cedar_policy::{Authorizer, Context, Decision, Entities, PolicySet, Request};
use shani_core::{
    canonical::Value,
    declaration::{BlastRadius, Declaration},
    policy::{Facts, Policy},
};

const ARGUMENTS: &str =
    r#"{"amount": 250, "currency": "EUR", "order": "o-1", "reason": "damaged"}"#;

/// Makes one decision, and says whether the rule fired.
type Decide = Box<dyn Fn() -> bool>;

fn each(rules: usize, rule: impl Fn(usize) -> String) -> String {
    (0..rules).map(rule).collect()
}

fn shani(rules: usize, tool: String) -> Decide {
    let rules = each(rules, |n| {
        format!(
            "[[rules]]\nname = 'r{n}'\ntool = 'tool_{n}'\nwhen = 'args.amount > 100'\nmin_dsal = 2\n"
        )
    });
    let policy = Policy::parse(&format!("agents.bench.granted_dsal = 3\n{rules}"), "").unwrap();
    let tool = Declaration::new(tool, BlastRadius::Limited);
    let arguments = Value::parse(ARGUMENTS).unwrap();
    Box::new(move || {
        let decision = black_box(policy.decide(&Facts::new("bench", &tool, &arguments)));
        decision.outcome.is_ok_and(|oversight| oversight.level == 2)
    })
}

fn cedar(rules: usize, tool: String) -> Decide {
    let rules = each(rules, |n| {
        format!(
            r#"permit(principal, action == Action::"tool_{n}", resource) when {{ context.amount > 100 }};"#
        )
    });
    let policies: PolicySet = rules.parse().unwrap();
    let id = |kind: &str, name: &str| format!("{kind}::{name:?}").parse().unwrap();
    let context = Context::from_json_value(serde_json::from_str(ARGUMENTS).unwrap(), None).unwrap();
    let request =
        Request::new(id("Agent", "bench"), id("Action", &tool), id("Shop", "1"), context, None)
            .unwrap();
    let (authorizer, entities) = (Authorizer::new(), Entities::empty());
    Box::new(move || {
        authorizer.is_authorized(&request, &policies, &entities).decision() == Decision::Allow
    })
}

fn agentmesh(rules: usize, tool: String) -> Decide {
    let rules =
        each(rules, |n| format!("- {{ name: r{n}, type: approval, actions: [tool_{n}] }}\n"));
    let engine = agentmesh::policy::PolicyEngine::new();
    engine.load_from_yaml(&format!("version: '1'\nagent: bench\npolicies:\n{rules}")).unwrap();
    Box::new(move || !engine.evaluate(&tool, None).is_allowed())
}

fn main() {
    println!("rules   shani µs   Cedar µs (ratio)   agentmesh µs (ratio)");
    for rules in [10, 1_000] {
        let engines =
            [shani, cedar, agentmesh].map(|build| build(rules, format!("tool_{}", rules / 2)));
        // Short interleaved rounds, keeping the fastest, so that other load affects all alike.
        let mut best = [f64::INFINITY; 3];
        for _ in 0..200 {
            for (decide, best) in engines.iter().zip(&mut best) {
                let start = Instant::now();
                (0..50).for_each(|_| assert!(black_box(decide)()));
                *best = best.min(start.elapsed().as_secs_f64() * 1e6 / 50.0);
            }
        }
        let [ours, cedar, mesh] = best;
        println!(
            "{rules:>5} {ours:>10.2} {cedar:>10.2} ({:>5.1}×) {mesh:>13.2} ({:>5.2}×)",
            cedar / ours,
            mesh / ours,
        );
    }
}
