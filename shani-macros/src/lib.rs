//! The procedural macros behind the `shani` crate.

mod contract_guard;
mod coverage;
mod function;
mod governed;
mod options;
mod policy_file;
mod state;

use proc_macro::TokenStream;

use crate::contract_guard::Stack;

/// Makes a function unable to run until policy, and a person where policy asks for one, has
/// authorized that exact call.
#[proc_macro_attribute]
pub fn governed(options: TokenStream, item: TokenStream) -> TokenStream {
    let stack = Stack { governed: Some(options.into()), ..Stack::default() };
    function::or_error(item.into(), |function| stack.expand(function)).into()
}

/// Stops a call when the API behind it has changed in a way that could break it.
///
/// `#[contract_guard(old, new)]` compares the spec that the code was written against with the one
/// that the provider serves. A string literal is a path from the crate's manifest, and two paths are
/// judged while compiling. Any other expression is spec text, a `serde_json::Value`, a `Contract` or
/// a `LiveContract`; a halting verdict then returns `Error::ContractBlocked`.
///
/// | Option | Meaning |
/// |---|---|
/// | `strict`, `strict = expr` | also stop for `REQUIRE_APPROVAL` |
/// | `operation = "GET /a/{id}"` | judge only this operation, or each in a list |
/// | `accept = ["id"]` | do not count these reviewed findings |
/// | `on_refusal = path` | turns a `shani::Error` into the return value |
/// | `source = expr` | a `VerdictSource` that judges in place of the engine |
/// | `gate = expr` | audit through this agent, not the one in scope |
///
/// It needs no gate. Stacked with [`macro@governed`], in either order, it runs before anyone is
/// asked and again after each wait.
#[proc_macro_attribute]
pub fn contract_guard(options: TokenStream, item: TokenStream) -> TokenStream {
    let stack = Stack { guards: vec![options.into()], ..Stack::default() };
    function::or_error(item.into(), |function| stack.expand(function)).into()
}

/// Makes a struct a graph's state, and generates its update type: `NameUpdate` for `Name`.
///
/// | On a field | An update's value |
/// |---|---|
/// | nothing | replaces the field |
/// | `#[state(append)]` | extends it: a `Vec`, a set or a map |
/// | `#[state(reducer = function)]` | goes to `function(&mut field, value)` |
///
/// `#[state(crate = path)]` on the struct says where `shani` is, if it was renamed.
#[proc_macro_derive(State, attributes(state))]
pub fn state(item: TokenStream) -> TokenStream {
    state::derive(item.into()).into()
}

/// On an impl block or an inline module, rejects each public or `#[tool]` function that has neither
/// [`macro@governed`] nor [`macro@ungoverned`].
///
/// The methods of a trait impl count as public. Functions that another macro generates are not seen.
#[proc_macro_attribute]
pub fn require_governed(options: TokenStream, item: TokenStream) -> TokenStream {
    coverage::require_governed(options.into(), item.into()).into()
}

/// Exempts a function from [`macro@require_governed`], and says why:
/// `#[ungoverned(reason = "reads only")]`.
#[proc_macro_attribute]
pub fn ungoverned(options: TokenStream, item: TokenStream) -> TokenStream {
    coverage::ungoverned(options.into(), item.into()).into()
}
