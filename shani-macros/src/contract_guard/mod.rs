//! `#[contract_guard]`: options are parsed in `attr`, files are read and judged in `files`, and the
//! check is generated in `expand`.

mod attr;
mod expand;
mod files;
#[cfg(test)]
mod tests;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, Meta, Result};

use crate::{
    function::{Function, is_named},
    governed,
};

/// The options of the attributes that wrap a body. The outermost consumes the others, so that any
/// order gives the same expansion.
#[derive(Default)]
pub struct Stack {
    pub governed: Option<TokenStream>,
    pub guards: Vec<TokenStream>,
}

impl Stack {
    pub fn expand(mut self, mut function: Function) -> Result<TokenStream> {
        let imports = self.consume(&mut function);
        let mut guards = self.guards.into_iter().map(attr::parse).collect::<Result<Vec<_>>>()?;
        let Some(mut options) = self.governed else {
            return expand::alone(&guards, &function, imports);
        };
        if guards.is_empty() {
            return governed::expand(options, &function, None);
        }

        // An option that both attributes have needs to be written only once.
        let shared = governed::attr::parse(options.clone())?;
        let mut on_refusal =
            shared.on_refusal.as_ref().map(|path| path.to_token_stream().to_string());
        for guard in &mut guards {
            guard.name.clone_from(&shared.name);
            guard.gate = guard.gate.take().or(shared.gate.clone());
            guard.krate = guard.krate.take().or(shared.krate.clone());
            let Some(path) = &guard.on_refusal else { continue };
            let written = path.to_token_stream().to_string();
            match on_refusal.replace(written.clone()) {
                None => options = quote!(on_refusal = #path, #options),
                Some(earlier) if earlier == written => {}
                Some(_) => {
                    return Err(Error::new_spanned(
                        path,
                        "a function has one `on_refusal`, and this is a second",
                    ));
                }
            }
        }
        let check = expand::all(&guards, &function, imports)?;
        governed::expand(options, &function, Some(check))
    }

    /// Takes the other attributes off the function. Gives statements that keep their imports used.
    fn consume(&mut self, function: &mut Function) -> TokenStream {
        let mut imports = TokenStream::new();
        function.attrs.retain(|attr| {
            let options = match &attr.meta {
                Meta::List(list) => list.tokens.clone(),
                _ => TokenStream::new(),
            };
            if is_named(attr, "contract_guard") {
                self.guards.push(options);
            } else if is_named(attr, "governed") && self.governed.is_none() {
                self.governed = Some(options);
            } else {
                return true;
            }
            let path = attr.path();
            imports.extend(quote!(#[allow(unused_imports)] use #path as _;));
            false
        });
        imports
    }
}
