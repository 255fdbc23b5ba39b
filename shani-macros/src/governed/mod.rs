//! `#[governed]`: options are parsed in `attr`, checked in `valid` and `policy`, and turned into
//! code in `expand`.

mod ast;
pub mod attr;
mod expand;
mod policy;
mod valid;

use proc_macro2::TokenStream;
use syn::Result;

use crate::function::Function;

/// Governs a function. `guard` is an expression of type `Result<(), shani::Error>` that is
/// evaluated before anyone is asked, and again after each wait.
pub fn expand(
    options: TokenStream,
    function: &Function,
    guard: Option<TokenStream>,
) -> Result<TokenStream> {
    let governed = valid::check(attr::parse(options)?, function)?;
    Ok(expand::function(&governed, policy::check(&governed)?, guard))
}
