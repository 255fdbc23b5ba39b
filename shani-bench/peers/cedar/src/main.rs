//! One decision in Cedar, on the arguments given. The request is built before the clock starts.

use cedar_policy::{Authorizer, Context, Decision, Entities, PolicySet, Request};
use serde_json::json;

include!("../../fastest.rs");

fn main() {
    let arguments = std::env::args().nth(1).unwrap();
    for rules in [10, 1_000] {
        let rule = |n| {
            format!(
                r#"permit(principal, action == Action::"tool_{n}", resource) when {{ context.amount > 100 }};"#
            )
        };
        let policies: PolicySet = (0..rules).map(rule).collect::<String>().parse().unwrap();
        let id = |kind: &str, name: &str| format!("{kind}::{name:?}").parse().unwrap();
        let action = id("Action", &format!("tool_{}", rules / 2));
        let context = Context::from_json_str(&arguments, None).unwrap();
        let request =
            Request::new(id("Agent", "bench"), action, id("Shop", "1"), context, None).unwrap();
        let (authorizer, entities) = (Authorizer::new(), Entities::empty());
        let seconds = fastest(200, 50, || {
            let answer = authorizer.is_authorized(&request, &policies, &entities);
            assert_eq!(answer.decision(), Decision::Allow);
        });
        println!(
            "{}",
            json!({"work": rules.to_string(), "peer": "Cedar 4.16", "seconds": seconds})
        );
    }
}
