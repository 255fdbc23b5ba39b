use std::{
    fmt::{Debug, Write},
    sync::{Arc, Mutex},
};

use tracing::{
    Dispatch, Event, Metadata, Subscriber,
    field::Field,
    instrument::WithSubscriber,
    span::{Attributes, Id, Record},
    subscriber::NoSubscriber,
};

use crate::support::{Trail, chains, noting};

/// Each span as a line: its name, and its fields in the order in which they were recorded.
#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<String>>>);

impl Subscriber for Lines {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.0.lock().unwrap().push(span.metadata().name().into());
        let id = Id::from_u64(self.0.lock().unwrap().len() as u64);
        self.record(&id, &Record::new(span.values()));
        id
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        let line = &mut self.0.lock().unwrap()[span.into_u64() as usize - 1];
        values.record(&mut |field: &Field, value: &dyn Debug| {
            write!(line, " {field}={value:?}").unwrap()
        });
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test]
async fn spans_name_the_run_and_its_steps_and_hold_no_state() {
    // With a single subscriber, another test's thread could cache the spans as unwanted.
    let (lines, _second) = (Lines::default(), Dispatch::new(NoSubscriber::new()));
    let graph = noting(&["a"]).add_node("b", |state: &Trail| Err::<(), _>(state.visits[0].clone()));
    let run = chains(graph, "a b END")
        .compile()
        .unwrap()
        .invoke(Trail { visits: vec!["secret".into()], count: 0 });
    let error = run.with_subscriber(lines.clone()).await.unwrap_err();

    let text = lines
        .0
        .lock()
        .unwrap()
        .join("\n")
        .replace(error.context().unwrap().run_id(), "ID")
        .replace('"', "");
    let expected = "\
        invoke_workflow gen_ai.operation.name=invoke_workflow gen_ai.conversation.id=ID \
            shani.graph.durable=false error.type=error\n\
        graph_step otel.name=a gen_ai.conversation.id=ID shani.graph.node=a shani.graph.step=0 \
            shani.graph.outcome=finished\n\
        graph_step otel.name=b gen_ai.conversation.id=ID shani.graph.node=b shani.graph.step=1 \
            error.type=error shani.graph.outcome=failed";
    assert_eq!(text, expected);
}
