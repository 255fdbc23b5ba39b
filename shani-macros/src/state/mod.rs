//! `#[derive(State)]`: the update type of a graph's state.

mod ast;
mod expand;

use proc_macro2::TokenStream;

pub fn derive(input: TokenStream) -> TokenStream {
    syn::parse2(input)
        .and_then(|input| ast::State::parse(&input).map(|state| expand::state(&state)))
        .unwrap_or_else(syn::Error::into_compile_error)
}
