//! The procedural macros behind the `shani` crate.

mod function;
mod governed;
mod options;

use proc_macro::TokenStream;

/// Makes a function unable to run until policy, and a person where policy asks for one, has
/// authorized that exact call.
#[proc_macro_attribute]
pub fn governed(options: TokenStream, item: TokenStream) -> TokenStream {
    function::or_error(item.into(), |function| governed::expand(options.into(), &function, None))
        .into()
}
