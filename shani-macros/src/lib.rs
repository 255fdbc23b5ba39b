//! The procedural macros behind the `shani` crate.

mod function;
mod governed;
mod options;
mod state;

use proc_macro::TokenStream;

/// Makes a function unable to run until policy, and a person where policy asks for one, has
/// authorized that exact call.
#[proc_macro_attribute]
pub fn governed(options: TokenStream, item: TokenStream) -> TokenStream {
    function::or_error(item.into(), |function| governed::expand(options.into(), &function, None))
        .into()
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
