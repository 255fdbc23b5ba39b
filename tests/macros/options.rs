//! What each option does.

use std::sync::Arc;

use shani::{
    Agent, BlastRadius, Declaration, DenialCode, Error, Evidence,
    audit::Status,
    governed,
    testing::{AGENT, TestGate},
};

use crate::{approving, endings, last_request};

#[test]
fn the_declaration_and_the_doc_comment_reach_the_approver() {
    /// Drops a table.
    ///
    ///   There is no backup.
    #[governed(
        blast_radius = "limited",
        decision_type = "configuration_change",
        name = "db.drop",
        irreversible,
        idempotent,
        agent = "test-agent",
        target = format!("{schema}.{table}"),
    )]
    #[doc = concat!("Ask ", "twice.")]
    fn drop_table(schema: &str, table: &str) -> Result<(), Error> {
        Ok(())
    }
    let gate = approving();
    gate.in_scope(|| drop_table("shop", "orders")).unwrap();
    let request = last_request(&gate);
    assert_eq!(request.description, "Drops a table.\n\n  There is no backup.\nAsk twice.");
    assert_eq!(request.target.as_deref(), Some("shop.orders"));
    let declared = Declaration {
        decision_type: "configuration_change".into(),
        irreversible: true,
        idempotent: true,
        agent: Some(AGENT.into()),
        ..Declaration::new("db.drop", BlastRadius::Limited)
    };
    assert_eq!(request.declaration, declared);

    let other = TestGate::with_policy("agents.other.granted_dsal = 4").unwrap();
    let denied = other.in_scope(|| drop_table("shop", "orders")).unwrap_err();
    assert_eq!(denied.denial_code(), Some(DenialCode::WrongAgent));
}

struct Incident {
    host: String,
    evidence: Vec<Evidence>,
}

#[tokio::test]
async fn target_evidence_and_bind_only_borrow() {
    #[governed(
        blast_radius = "significant",
        skip(incident),
        target = incident.host,
        evidence = incident.evidence,
        bind(host = incident.host, twice = minutes * 2),
    )]
    async fn isolate(incident: Incident, minutes: u8) -> Result<Incident, Error> {
        Ok(incident)
    }

    let evidence = vec![Evidence::new("edr", "beacon", 0.9)];
    let gate = approving();
    gate.scope(isolate(Incident { host: "web-3".into(), evidence }, 5)).await.unwrap();
    let request = last_request(&gate);
    assert_eq!(request.arguments.to_string(), r#"{"host":"web-3","minutes":5,"twice":10}"#);
    assert_eq!(request.evidence.len(), 1);
}

#[test]
fn evidence_is_any_iterable() {
    #[governed(blast_radius = "significant", skip(items), evidence = items)]
    fn slice(items: &[Evidence]) -> Result<(), Error> {
        Ok(())
    }

    #[governed(blast_radius = "significant", evidence = [Evidence::new("siem", note, 0.5)])]
    fn array(note: &str) -> Result<(), Error> {
        Ok(())
    }

    #[governed(blast_radius = "significant", evidence = scores.iter().map(|it| Evidence::new("a", "b", *it)))]
    fn mapped(scores: &[f64]) -> Result<(), Error> {
        Ok(())
    }

    let gate = approving();
    gate.in_scope(|| slice(&[]).and(array("seen")).and(mapped(&[0.1, 0.2]))).unwrap();
    assert_eq!(gate.asked().iter().map(|it| it.evidence.len()).collect::<Vec<_>>(), [0, 1, 2]);
    let refused = gate.in_scope(|| mapped(&[7.0])).unwrap_err();
    assert_eq!(refused.denial_code(), Some(DenialCode::InvalidArguments));
}

#[test]
fn redact_and_show_override_a_name() {
    #[governed(blast_radius = "significant", redact(card), show(page_token))]
    fn charge(card: &str, page_token: &str, api_key: &str) -> Result<(), Error> {
        Ok(())
    }
    let gate = approving();
    gate.in_scope(|| charge("4111", "next", "sk-1")).unwrap();
    let arguments = last_request(&gate).arguments;
    let hidden =
        ["card", "page_token", "api_key"].map(|it| arguments.get(it).unwrap().is_redacted());
    assert_eq!(hidden, [true, false, true]);
}

#[tokio::test]
async fn gate_names_the_caller_without_a_scope() {
    struct Tools {
        agent: Agent,
        shared: Arc<Agent>,
    }

    impl Tools {
        #[governed(blast_radius = "significant", name = "tools.owned", skip(self), gate = self.agent)]
        async fn call(&self) -> Result<(), Error> {
            Ok(())
        }

        #[governed(blast_radius = "significant", skip(self), gate = self.shared)]
        fn behind_a_pointer(self) -> Result<Self, Error> {
            Ok(self)
        }
    }

    let gate = approving();
    let agent = gate.agent(AGENT).unwrap().on_behalf_of("dana");
    let tools = Tools { shared: Arc::new(agent.clone()), agent };
    tools.behind_a_pointer().unwrap().call().await.unwrap();
    assert_eq!(last_request(&gate).user.as_deref(), Some("dana"));
}

#[tokio::test]
async fn on_refusal_makes_the_return_value() {
    fn explain(error: Error) -> String {
        format!("no: {}", matches!(error, Error::Pending { .. }))
    }

    fn foreign(_: Error) -> Result<u8, u8> {
        Err(0)
    }

    #[governed(blast_radius = "significant", on_refusal = explain)]
    async fn text() -> String {
        "yes".into()
    }

    #[governed(blast_radius = "significant", on_refusal = drop)]
    fn nothing(ran: &mut bool) {
        *ran = true;
    }

    #[governed(blast_radius = "significant", on_refusal = foreign)]
    fn failing() -> Result<u8, u8> {
        Err(1)
    }

    let all = || async {
        let mut ran = false;
        nothing(&mut ran);
        (text().await, ran, failing())
    };
    assert_eq!(TestGate::new().scope(all()).await, ("no: true".into(), false, Err(0)));
    let gate = approving();
    assert_eq!(gate.scope(all()).await, ("yes".into(), true, Err(1)));
    assert_eq!(endings(&gate), [Status::Completed, Status::Completed, Status::Failed]);
}
