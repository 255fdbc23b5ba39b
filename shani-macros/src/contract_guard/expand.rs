//! Generates the check. It only connects things: the logic is in `shani::__private`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, FnArg, Ident, Pat, Result, Type, ext::IdentExt, spanned::Spanned};

use super::{
    attr::{Options, ungrouped},
    files::{self, File},
};
use crate::{
    function::Function,
    options::{borrow, private},
};

/// What one guard leaves in the function.
struct Expansion {
    /// Items that make Cargo watch the files.
    watches: TokenStream,
    /// An expression of type `Result<(), shani::Error>`, unless it passed while compiling.
    check: Option<TokenStream>,
}

/// A function with no `#[governed]`.
pub fn alone(guards: &[Options], function: &Function, imports: TokenStream) -> Result<TokenStream> {
    let error = Ident::new("error", Span::mixed_site());
    let on_refusal = guards.iter().find_map(|guard| guard.on_refusal.as_ref());
    let mut statements = imports;
    for guard in guards {
        let Expansion { watches, check } = expand(guard, function)?;
        let span = function.output.span;
        let private = private(guard.krate.as_ref(), span);
        let refuse = on_refusal
            .map_or_else(|| quote_spanned!(span=> #private::refuse), ToTokens::to_token_stream);
        statements.extend(watches);
        statements.extend(check.map(|check| {
            quote!(if let ::core::result::Result::Err(#error) = #check { return #refuse(#error); })
        }));
    }
    // A block of its own keeps the body's items from shadowing the names in the options.
    let body = &function.body;
    Ok(function.with_body(quote!({ #statements }; { #body })))
}

/// One expression that gives the first failure of any guard.
pub fn all(guards: &[Options], function: &Function, imports: TokenStream) -> Result<TokenStream> {
    let failed = Ident::new("failed", Span::mixed_site());
    let (mut items, mut all) = (imports, None);
    for guard in guards.iter().rev() {
        let Expansion { watches, check } = expand(guard, function)?;
        items.extend(watches);
        all = match (check, all) {
            (Some(check), Some(rest)) => Some(
                quote!(match #check { ::core::result::Result::Ok(()) => #rest, #failed => #failed }),
            ),
            (check, rest) => check.or(rest),
        };
    }
    let all = all.unwrap_or_else(|| quote!(::core::result::Result::Ok(())));
    Ok(quote!({ #items #all }))
}

fn expand(options: &Options, function: &Function) -> Result<Expansion> {
    let private = private(options.krate.as_ref(), Span::call_site());
    let (old_file, new_file) = (File::named_by(&options.old)?, File::named_by(&options.new)?);
    if let (Some(old), Some(new)) = (&old_file, &new_file)
        && files::passes(old, new, options)?
    {
        // Unused, so the specs do not end up in the program.
        let watch = [old, new].map(|file| file.embedded(&private));
        return Ok(Expansion {
            watches: quote!(#(const _: #private::Embedded = #watch;)*),
            check: None,
        });
    }

    let old = view(&options.old, old_file, options, function);
    let new = view(&options.new, new_file, options, function);
    let tool = options
        .name
        .as_ref()
        .map_or_else(|| function.sig.ident.unraw().to_string(), |name| name.value());
    let strict = options.strict.as_ref().map_or_else(|| quote!(false), ToTokens::to_token_stream);
    let (operations, accepted) =
        (options.operations.iter().map(borrow), options.accepted.iter().map(borrow));
    let source =
        options.source.as_ref().map(borrow).map(|source| quote!((#source).as_shared_source()));
    let agent = options.gate.as_ref().map(|agent| borrow(agent).to_token_stream());
    let [source, agent] = [source, agent].map(|option| match option {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    });
    let finish =
        if function.is_async() { quote!(finish().await) } else { quote!(finish_blocking()) };
    let checking = Ident::new("checking", Span::mixed_site());
    // The options' temporaries, such as a lock's guard, end before anything is awaited.
    let check = quote!({
        #[allow(unused_imports)]
        use #private::{AnyConstant as _, SharedSource as _};
        let #checking = #private::Check {
            tool: #tool,
            strict: #strict,
            operations: &[#(#private::text(#operations)),*],
            accepted: &[#(#private::text(#accepted)),*],
            source: #source,
            agent: #agent,
        }
        .begin(#old, #new);
        #checking.#finish
    });
    Ok(Expansion { watches: TokenStream::new(), check: Some(check) })
}

fn view(spec: &Expr, file: Option<File>, options: &Options, function: &Function) -> TokenStream {
    let (span, borrowed) = (spec.span(), borrow(spec));
    let private = private(options.krate.as_ref(), span);
    if let Some(file) = file {
        let embedded = file.embedded(&private);
        return quote!({
            static SPEC: #private::Embedded = #embedded;
            #private::View::Embedded(&SPEC)
        });
    }
    match lives_for_ever(ungrouped(spec), function) {
        true => quote_spanned!(span=> #private::Constant(#borrowed).view()),
        false => quote_spanned!(span=> #private::view(#borrowed)),
    }
}

/// Whether the expression, if it is a `&str`, is a `&'static str`. No trait can tell, so this goes
/// by spelling. A wrong guess would be a borrow error, never a stale verdict.
fn lives_for_ever(spec: &Expr, function: &Function) -> bool {
    let is_static_parameter = |name: &Ident| {
        function.sig.inputs.iter().any(|input| {
            let FnArg::Typed(input) = input else { return false };
            let (Pat::Ident(binding), Type::Reference(reference)) = (&*input.pat, &*input.ty)
            else {
                return false;
            };
            binding.ident == *name
                && reference.lifetime.as_ref().is_some_and(|it| it.ident == "static")
        })
    };
    match spec {
        Expr::Macro(call) => call
            .mac
            .path
            .segments
            .last()
            .is_some_and(|it| it.ident == "include_str" || it.ident == "concat"),
        Expr::Path(path) => path.path.segments.last().is_some_and(|last| {
            !last.ident.to_string().contains(char::is_lowercase) || is_static_parameter(&last.ident)
        }),
        _ => false,
    }
}
