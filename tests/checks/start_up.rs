use std::{
    fmt, fs,
    sync::{Mutex, mpsc},
    time::Duration,
};

use shani::{Error, Gate, governed};
use tracing::{Event, Level, Metadata, Subscriber, field::Field, span};

#[governed(blast_radius = "significant")]
fn resize_pool() -> Result<(), Error> {
    Ok(())
}

/// Passes on the text of each warning.
struct Warnings(Mutex<mpsc::Sender<String>>);

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &Field, text: &dyn fmt::Debug| {
            let _ = self.0.lock().unwrap().send(format!("{text:?}"));
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn a_gate_logs_what_clashes_with_the_policy_as_it_opens_and_after_an_edit() {
    let (sender, warnings) = mpsc::channel();
    tracing::subscriber::set_global_default(Warnings(Mutex::new(sender))).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let policy = folder.path().join("shani.toml");

    fs::write(&policy, "agents.ops.granted_dsal = 1").unwrap();
    let gate =
        Gate::builder().policy_file(&policy).keys(folder.path().join("keys")).build().unwrap();
    let at_start: Vec<_> = warnings.try_iter().collect();
    assert_eq!(at_start.len(), 1, "{at_start:?}");
    assert!(at_start[0].contains("shani.toml:1: `resize_pool` can never be authorized"));
    let refusal = gate.agent("ops").unwrap().in_scope(resize_pool).unwrap_err();
    assert!(matches!(refusal, Error::Denied { .. }), "{refusal}");

    let edited = folder.path().join("edited.toml");
    let rule = "rules = [{ name = 'r', tool = 'resize_pol', deny = 'no' }]";
    fs::write(&edited, format!("agents.ops.granted_dsal = 2\n{rule}")).unwrap();
    fs::rename(edited, policy).unwrap();
    let after_edit = warnings.recv_timeout(Duration::from_secs(60)).unwrap();
    assert!(after_edit.ends_with("matches no declared tool; did you mean `resize_pool`?"));
}
