//! What a graph's nodes share.

/// The data that a run carries from node to node. Derive it.
///
/// `#[derive(State)]` on `Name` generates `NameUpdate`, with a setter for each field. A field is
/// replaced, unless it is marked `#[state(append)]` or `#[state(reducer = function)]`.
pub trait State: Send + Sync + 'static {
    /// A change to some of the fields. The default changes none.
    type Update: Default + Send + Sync + 'static;

    /// Merges an update in.
    fn apply(&mut self, update: Self::Update);

    /// The fields that an update replaces. Two parallel nodes may not replace the same one.
    fn replaced(update: &Self::Update) -> impl Iterator<Item = &'static str>;
}
