use std::{
    cell::Cell,
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use serde_json::json;
use shani::{
    Error,
    contract::{Contract, Decision, Guard, Spec, StaticSpec, Verdict, VerdictSource},
    contract_guard,
};

use crate::{V1, deprecated, halted, renamed, unjudged};

#[contract_guard(old, new, strict = strict)]
fn call(
    old: &(impl Spec + ?Sized),
    new: &(impl Spec + ?Sized),
    strict: bool,
    runs: &Cell<u32>,
) -> Result<(), Error> {
    runs.set(runs.get() + 1);
    Ok(())
}

#[test]
fn the_body_runs_only_when_the_verdict_allows() {
    let runs = Cell::new(0);
    assert_eq!(halted(call(V1, &renamed(), false, &runs)), Decision::Block);
    assert_eq!(halted(call(V1, &deprecated(), true, &runs)), Decision::RequireApproval);
    assert!(unjudged(call(V1, "<html>", false, &runs)).contains("the new spec: unknown format"));
    assert_eq!(runs.get(), 0);

    call(V1, V1, true, &runs).unwrap();
    call(V1, &deprecated(), false, &runs).unwrap();
    // A pass is remembered, but not for a stricter caller.
    halted(call(V1, &deprecated(), true, &runs));
    assert_eq!(runs.get(), 2);
}

#[test]
fn every_form_of_spec_is_taken() {
    static PARSED: LazyLock<Contract> = LazyLock::new(|| Contract::parse(V1).unwrap());
    #[contract_guard(PARSED, new)]
    fn from_static(new: &'static str) -> Result<(), Error> {
        Ok(())
    }
    from_static(V1).unwrap();
    halted(from_static(renamed().leak()));

    let (runs, broken) = (Cell::new(0), Contract::parse(&renamed()).unwrap());
    halted(call(&StaticSpec(V1), &broken.to_value(), false, &runs));
    halted(call(&PARSED.to_value(), &Arc::new(broken), false, &runs));
    call(&json!({"type": "string"}), &String::from("type: string"), false, &runs).unwrap();
}

#[test]
fn text_that_changes_in_place_is_judged_again() {
    let (runs, mut served) = (Cell::new(0), V1.to_owned());
    call(V1, &served, false, &runs).unwrap();
    let (address, at) = (served.as_ptr(), served.find("state").unwrap());
    served.replace_range(at..at + 5, "phase");
    assert_eq!(served.as_ptr(), address);
    halted(call(V1, &served, false, &runs));
}

#[test]
fn operation_and_accept_limit_the_verdict() {
    #[contract_guard(V1, renamed(), operation = name)]
    fn one(name: String) -> Result<(), Error> {
        Ok(())
    }
    #[contract_guard(V1, renamed(), operation = ["GET /health", "lookup"], accept = [id])]
    fn both(id: &str) -> Result<(), Error> {
        Ok(())
    }
    one("GET /health".into()).unwrap();
    halted(one("GET /parcels/{id}".into()));
    assert!(unjudged(one("GET /parcel".into())).contains("no operation"));

    let Err(Error::ContractBlocked(blocked)) = both("other") else { panic!() };
    both(&blocked.verdict().findings[0].id).unwrap();
}

#[test]
fn a_refusal_fits_any_return_type() {
    fn explain(error: Error) -> String {
        error.to_string()
    }
    #[contract_guard(V1, renamed(), on_refusal = explain)]
    fn text() -> String {
        "ran".into()
    }
    #[contract_guard(V1, renamed())]
    fn anyhow() -> anyhow::Result<impl std::fmt::Debug> {
        Ok(())
    }
    assert!(text().contains(r#"field "state" was removed"#));
    assert!(matches!(anyhow().unwrap_err().downcast(), Ok(Error::ContractBlocked(_))));
}

#[async_trait::async_trait]
trait Lookup {
    async fn boxed(&self, id: &str) -> Result<String, Error>;
}

struct Client(Mutex<String>);

impl Client {
    /// The lock's guard is not `Send`, and must be gone before anything is awaited.
    #[contract_guard(V1, *self.0.lock().unwrap(), strict)]
    async fn plain(&self) -> Result<(), Error> {
        Ok(())
    }
}

#[async_trait::async_trait]
impl Lookup for Client {
    #[contract_guard(V1, *self.0.lock().unwrap())]
    async fn boxed(&self, id: &str) -> Result<String, Error> {
        Ok(id.to_owned())
    }
}

#[tokio::test]
async fn async_methods_stay_send() {
    let client = Client(Mutex::new(V1.to_owned()));
    let calls = async move {
        client.plain().await.unwrap();
        assert_eq!(client.boxed("p1").await.unwrap(), "p1");
        *client.0.lock().unwrap() = renamed();
        halted(client.plain().await);
        halted(client.boxed("p1").await);
        halted(Guard::new().check("by hand", V1, &renamed()).await);
    };
    tokio::spawn(calls).await.unwrap();
}

/// Fails or panics until it has been asked `failures` times.
#[derive(Clone)]
struct Counting {
    id: &'static str,
    failures: usize,
    asked: Arc<AtomicUsize>,
}

impl VerdictSource for Counting {
    fn id(&self) -> &str {
        self.id
    }

    fn judge(
        &self,
        _: &Contract,
        _: &Contract,
    ) -> Result<Verdict, Box<dyn std::error::Error + Send + Sync>> {
        match self.failures.saturating_sub(self.asked.fetch_add(1, Ordering::SeqCst)) {
            0 => Ok(Verdict::new(Decision::Allow)),
            1 => Err("down".into()),
            _ => panic!("a bug in the source"),
        }
    }
}

#[contract_guard(V1, new, source = source)]
fn ask(source: &Counting, new: &str) -> Result<(), Error> {
    Ok(())
}

#[test]
fn a_verdict_is_computed_once_per_pair_even_in_a_race() {
    let source = Counting { id: "racing", failures: 0, asked: Arc::default() };
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| ask(&source, &renamed()).unwrap());
        }
    });
    assert_eq!(source.asked.load(Ordering::SeqCst), 1);
    ask(&source, &deprecated()).unwrap();
    assert_eq!(source.asked.load(Ordering::SeqCst), 2);
}

#[test]
fn a_source_that_fails_halts_and_is_asked_again() {
    let source = Counting { id: "failing", failures: 2, asked: Arc::default() };
    assert!(unjudged(ask(&source, V1)).contains("panicked"));
    assert!(unjudged(ask(&source, V1)).contains("down"));
    ask(&source, V1).unwrap();
}
