//! The options as they were written.

use proc_macro2::TokenStream;
use syn::{
    Error, Expr, ExprLit, ExprPath, Lit, LitStr, Path, Result, Token,
    meta::ParseNestedMeta,
    parse::{ParseStream, Parser},
    parse_quote,
};

use crate::options::{self, once, value};

const KNOWN: &[&str] = &["strict", "operation", "accept", "source", "gate", "on_refusal", "crate"];

const USAGE: &str =
    "expected the old spec and then the new one, as in `#[contract_guard(OLD, NEW)]`";

pub struct Options {
    pub old: Expr,
    pub new: Expr,
    pub strict: Option<Expr>,
    pub operations: Vec<Expr>,
    pub accepted: Vec<Expr>,
    pub source: Option<Expr>,
    pub gate: Option<Expr>,
    pub on_refusal: Option<ExprPath>,
    pub krate: Option<Path>,
    /// The tool's name, if a stacked `#[governed]` gives one.
    pub name: Option<LitStr>,
}

pub fn parse(tokens: TokenStream) -> Result<Options> {
    let specs =
        |input: ParseStream<'_>| Ok((spec(input)?, spec(input)?, input.parse::<TokenStream>()?));
    let (old, new, rest) = specs.parse2(tokens)?;
    let mut options = Options {
        old,
        new,
        strict: None,
        operations: Vec::new(),
        accepted: Vec::new(),
        source: None,
        gate: None,
        on_refusal: None,
        krate: None,
        name: None,
    };
    syn::meta::parser(|meta| options.parse_one(&meta)).parse2(rest)?;
    match (&options.source, options.operations.iter().chain(&options.accepted).next()) {
        (Some(_), Some(limit)) => {
            let message = "a `source` judges the whole contract, so `operation` and `accept` cannot go with it";
            Err(Error::new_spanned(limit, message))
        }
        _ => Ok(options),
    }
}

fn spec(input: ParseStream<'_>) -> Result<Expr> {
    if input.is_empty() {
        return Err(Error::new(input.span(), USAGE));
    }
    let spec = input.parse()?;
    let is_option = match &spec {
        Expr::Path(word) => word.path.is_ident("strict"),
        other => matches!(other, Expr::Assign(_)),
    };
    if is_option {
        return Err(Error::new_spanned(spec, USAGE));
    }
    if !input.is_empty() {
        input.parse::<Token![,]>()?;
    }
    Ok(spec)
}

impl Options {
    fn parse_one(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        match options::name(meta).as_str() {
            "strict" if !meta.input.peek(Token![=]) => {
                once(&mut self.strict, meta, parse_quote!(true))
            }
            "strict" => value(&mut self.strict, meta, "config.strict"),
            "operation" => one_or_several(&mut self.operations, meta, r#""GET /parcels/{id}""#),
            "accept" => one_or_several(&mut self.accepted, meta, r#"["3f9c2a7be1d04c55"]"#),
            "source" => value(&mut self.source, meta, "self.service"),
            "gate" => value(&mut self.gate, meta, "self.agent"),
            "on_refusal" => value(&mut self.on_refusal, meta, "path::to::function"),
            "crate" => value(&mut self.krate, meta, "::path::to::shani"),
            _ => Err(options::unknown(meta, KNOWN)),
        }
    }
}

/// Parses `option = a` or `option = [a, b]`, which may be repeated.
fn one_or_several(items: &mut Vec<Expr>, meta: &ParseNestedMeta<'_>, example: &str) -> Result<()> {
    let mut parsed = None;
    value(&mut parsed, meta, example)?;
    match parsed {
        Some(Expr::Array(array)) => items.extend(array.elems),
        one => items.extend(one),
    }
    Ok(())
}

/// An expression without the invisible group that `macro_rules!` puts around it.
pub fn ungrouped(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => ungrouped(&group.expr),
        other => other,
    }
}

pub fn literal(expr: &Expr) -> Option<&Lit> {
    match ungrouped(expr) {
        Expr::Lit(ExprLit { lit, .. }) => Some(lit),
        _ => None,
    }
}

pub fn string(expr: &Expr) -> Option<&LitStr> {
    match literal(expr)? {
        Lit::Str(text) => Some(text),
        _ => None,
    }
}
