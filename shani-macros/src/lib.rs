//! The procedural macros behind the `shani` crate.

mod coverage;
mod function;
mod governed;
mod options;
mod policy_file;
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
