//! Bodies that need more than wrapping: returned futures, and `#[track_caller]`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{
    Attribute, Block, Error, Expr, ExprAsync, FnArg, Ident, Item, Local, Macro, Pat, Path, Result,
    Signature, Stmt, Token,
    parse::Parser,
    parse_quote,
    punctuated::Punctuated,
    visit_mut::{self, VisitMut},
};

/// What surrounds the async block of a body such as `Box::pin(async move { .. })`.
pub(super) struct Future {
    items: Vec<Stmt>,
    tail: Expr,
    /// `#[async_trait]` renames each pattern, and takes it apart inside the block.
    patterns: Vec<(Ident, Local)>,
    /// The names that it gave to `_`.
    wildcards: Vec<Ident>,
}

impl Future {
    /// If `body` returns an async block, leaves only that block's statements in it.
    pub fn split(body: &mut TokenStream, sig: &Signature) -> Result<Option<Self>> {
        let Ok(mut items) = Block::parse_within.parse2(body.clone()) else { return Ok(None) };
        let Some(Stmt::Expr(mut tail, None)) = items.pop() else { return Ok(None) };
        let Some(block) = async_block(&mut tail) else { return Ok(None) };
        if let Some(early) = items.iter().find(|stmt| !matches!(stmt, Stmt::Item(_))) {
            let message = "this would run before the call is checked; move it into the async block";
            return Err(Error::new_spanned(early, message));
        }
        let mut renamed = Renamed { sig, patterns: Vec::new(), wildcards: Vec::new() };
        renamed.visit_block_mut(&mut block.block);
        *body = block.block.stmts.drain(..).map(Stmt::into_token_stream).collect();
        let Renamed { patterns, wildcards, .. } = renamed;
        Ok(Some(Self { items, tail, patterns, wildcards }))
    }

    /// The pattern that the user wrote for a parameter, or `None` if it was `_`.
    pub fn original<'a>(&'a self, pat: &'a Pat) -> Option<&'a Pat> {
        let Pat::Ident(name) = pat else { return Some(pat) };
        match self.patterns.iter().find(|(renamed, _)| *renamed == name.ident) {
            Some((_, local)) => Some(&local.pat),
            None => (!self.wildcards.contains(&name.ident)).then_some(pat),
        }
    }

    pub fn around(&self, statements: TokenStream) -> TokenStream {
        let mut tail = self.tail.clone();
        if let Some(block) = async_block(&mut tail) {
            let patterns = self.patterns.iter().map(|(_, local)| local);
            // The arguments are read inside the future, which outlives this frame.
            block.capture.get_or_insert_default();
            block.block.stmts =
                vec![Stmt::Expr(Expr::Verbatim(quote!(#(#patterns)* #statements)), None)];
        }
        let items = &self.items;
        quote!(#(#items)* #tail)
    }
}

fn async_block(expr: &mut Expr) -> Option<&mut ExprAsync> {
    match expr {
        Expr::Async(block) => Some(block),
        Expr::Group(group) => async_block(&mut group.expr),
        Expr::Call(call) if calls(&call.func, "Box", "pin") => async_block(call.args.first_mut()?),
        Expr::MethodCall(call) if call.method == "boxed" || call.method == "boxed_local" => {
            async_block(&mut call.receiver)
        }
        _ => None,
    }
}

fn calls(func: &Expr, ty: &str, function: &str) -> bool {
    let Expr::Path(func) = func else { return false };
    let Path { segments, .. } = &func.path;
    segments.iter().rev().take(2).map(|segment| &segment.ident).eq([function, ty])
}

/// Takes out the statements with which `#[async_trait]` undoes its renaming, so that they can go
/// before the check. Another attribute may have wrapped them in blocks of its own.
struct Renamed<'a> {
    sig: &'a Signature,
    patterns: Vec<(Ident, Local)>,
    wildcards: Vec<Ident>,
}

impl Renamed<'_> {
    /// Recognizes `let PATTERN = { let __arg1 = __arg1; __arg1 };`, and `let __arg1 = __arg1;` for `_`.
    fn take(&mut self, stmt: &Stmt) -> Option<()> {
        let Stmt::Local(local) = stmt else { return None };
        match &*local.init.as_ref()?.expr {
            Expr::Block(init) => {
                let [Stmt::Local(_), Stmt::Expr(last, None)] = &init.block.stmts[..] else {
                    return None;
                };
                self.patterns.push((self.parameter(last)?, local.clone()));
                Some(())
            }
            init => {
                let name = self.parameter(init).filter(|name| binds(&local.pat, name))?;
                self.wildcards.push(name);
                None
            }
        }
    }

    fn parameter(&self, expr: &Expr) -> Option<Ident> {
        let Expr::Path(expr) = expr else { return None };
        let name = expr.path.get_ident().filter(|name| name.to_string().starts_with("__arg"))?;
        let declares =
            |input: &FnArg| matches!(input, FnArg::Typed(typed) if binds(&typed.pat, name));
        self.sig.inputs.iter().any(declares).then(|| name.clone())
    }
}

impl VisitMut for Renamed<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        block.stmts.retain(|stmt| self.take(stmt).is_none());
        visit_mut::visit_block_mut(self, block);
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

fn binds(pat: &Pat, name: &Ident) -> bool {
    matches!(pat, Pat::Ident(pat) if pat.ident == *name)
}

/// A closure hides the caller of a `#[track_caller]` function, so it is read beforehand.
/// Returns the statement that reads it, and the body with `Location::caller()` answered from it.
pub(super) fn keep_caller(attrs: &[Attribute], body: &TokenStream) -> (TokenStream, TokenStream) {
    let tracked = attrs.iter().any(|attr| attr.path().is_ident("track_caller"));
    let Some(Ok(mut stmts)) = tracked.then(|| Block::parse_within.parse2(body.clone())) else {
        return (TokenStream::new(), body.clone());
    };
    let mut caller = Caller(Ident::new("_caller", Span::mixed_site()));
    stmts.iter_mut().for_each(|stmt| caller.visit_stmt_mut(stmt));
    let Caller(caller) = caller;
    (quote!(let #caller = ::core::panic::Location::caller();), quote!(#(#stmts)*))
}

struct Caller(Ident);

impl VisitMut for Caller {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Call(call) if calls(&call.func, "Location", "caller") => {
                // The call stays, so that the user's import of `Location` is still used.
                let caller = &self.0;
                *expr = parse_quote!((#call, #caller).1);
            }
            Expr::Closure(_) | Expr::Async(_) => {}
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        if let Ok(mut arguments) =
            call.parse_body_with(Punctuated::<_, Token![,]>::parse_terminated)
        {
            arguments.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
            call.tokens = arguments.into_token_stream();
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}
