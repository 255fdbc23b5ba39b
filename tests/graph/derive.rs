use std::{
    collections::{BTreeMap, BTreeSet},
    sync::mpsc::Sender,
};

use serde::{Deserialize, Serialize};
use serde_json::json;
use shani::graph::State;

fn add(total: &mut u64, more: u64) {
    *total += more;
}

#[derive(State, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Ticket {
    owner: Option<String>,
    r#type: u8,
    #[state(append)]
    tags: BTreeSet<String>,
    #[state(append)]
    seen: BTreeMap<String, u8>,
    #[state(reducer = add)]
    tokens: u64,
}

#[test]
fn fields_replace_append_or_reduce() {
    let mut ticket = Ticket { tokens: 1, tags: ["old".into()].into(), ..Ticket::default() };
    let update = TicketUpdate::default().r#type(1).r#type(2).tokens(10).tokens(100);
    let update = update.tags(["a".into()]).tags(vec!["b".into()]).seen([("x".into(), 1)]);
    assert_eq!(Ticket::replaced(&update).collect::<Vec<_>>(), ["type"]);
    ticket.apply(update);
    let after = json!({"owner": null, "type": 2, "tags": ["a", "b", "old"], "seen": {"x": 1}, "tokens": 111});
    assert_eq!(json!(ticket), after);
}

#[test]
fn setting_an_option_to_none_survives_storage() {
    let stored = serde_json::to_string(&TicketUpdate::default().owner(None)).unwrap();
    assert_eq!(stored, r#"{"owner":null}"#);
    for (update, owner) in [("{}", Some("alice".into())), (&stored, None)] {
        let mut ticket = Ticket { owner: Some("alice".into()), ..Ticket::default() };
        ticket.apply(serde_json::from_str(update).unwrap());
        assert_eq!(ticket.owner, owner);
    }
}

struct Opaque(u8);

mod as_number {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &super::Opaque, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u8(value.0)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<super::Opaque, D::Error> {
        u8::deserialize(from).map(super::Opaque)
    }
}

#[test]
fn a_field_keeps_its_own_serde_functions() {
    #[derive(State, Serialize, Deserialize)]
    struct Custom<T> {
        #[serde(with = "as_number")]
        value: Opaque,
        #[serde(skip)]
        client: Option<Sender<()>>,
        #[state(append)]
        items: Vec<T>,
    }
    let update = CustomUpdate::default().value(Opaque(7)).client(None).items(['x']);
    assert_eq!(json!(update), json!({"value": 7, "items": ["x"]}));
    let mut state = Custom::<char> { value: Opaque(0), client: None, items: Vec::new() };
    state.apply(serde_json::from_value(json!(update)).unwrap());
    assert_eq!((state.value.0, state.items), (7, vec!['x']));
}

#[test]
fn a_state_that_stays_in_memory_needs_no_other_trait() {
    #[derive(State)]
    struct Plain {
        value: Opaque,
    }
    #[derive(State)]
    struct Empty {}

    let mut state = Plain { value: Opaque(0) };
    state.apply(PlainUpdate::default().value(Opaque(3)));
    assert_eq!(state.value.0, 3);
    assert_eq!(Empty::replaced(&EmptyUpdate::default()).count(), 0);
}
