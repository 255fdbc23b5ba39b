//! `#[require_governed]` and `#[ungoverned]`: no reachable function goes ungoverned by oversight.

use proc_macro2::TokenStream;
use syn::{
    Attribute, Error, ImplItem, Item, ItemImpl, LitStr, Signature, TraitItem, Visibility,
    parse::{ParseStream, Parser},
};

use crate::function::is_named;

/// Attributes of other crates that offer a function to a model, whatever its visibility.
const TOOL_ATTRIBUTES: [&str; 2] = ["tool", "rig_tool"];

pub fn require_governed(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Vec::new();
    if !options.is_empty() {
        errors.push(Error::new_spanned(options, "`#[require_governed]` takes no options"));
    }
    match syn::parse2(item.clone()) {
        Ok(item @ (Item::Impl(_) | Item::Mod(_))) => check_item(&item, &mut errors),
        Ok(_) => errors
            .push(at_attribute("`#[require_governed]` goes on an impl block or an inline module")),
        Err(error) => errors.push(error),
    }
    with_errors(item, errors)
}

pub fn ungoverned(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Vec::from_iter(check_reason(options).err());
    let is_function = |input: ParseStream<'_>| {
        input.call(Attribute::parse_outer)?;
        input.parse::<Visibility>()?;
        input.parse::<Signature>()?;
        input.parse::<TokenStream>()
    };
    if is_function.parse2(item.clone()).is_err() {
        errors.push(at_attribute("`#[ungoverned]` goes on a function"));
    }
    with_errors(item, errors)
}

fn at_attribute(message: &str) -> Error {
    Error::new(proc_macro2::Span::call_site(), message)
}

/// The item is kept beside the errors, so that its users raise none of their own.
fn with_errors(mut item: TokenStream, errors: Vec<Error>) -> TokenStream {
    item.extend(errors.into_iter().map(Error::into_compile_error));
    item
}

fn check_reason(options: TokenStream) -> syn::Result<()> {
    const ADVICE: &str = r#"say why no gate is needed: `#[ungoverned(reason = "reads only")]`"#;
    let mut reason: Option<LitStr> = None;
    let parser = syn::meta::parser(|option| {
        if !option.path.is_ident("reason") || reason.is_some() {
            return Err(option.error("`#[ungoverned]` takes one option, `reason`"));
        }
        reason = Some(option.value()?.parse()?);
        Ok(())
    });
    parser.parse2(options)?;
    match reason {
        Some(reason) if reason.value().trim().is_empty() => Err(Error::new(reason.span(), ADVICE)),
        Some(_) => Ok(()),
        None => Err(at_attribute(ADVICE)),
    }
}

fn check_item(item: &Item, errors: &mut Vec<Error>) {
    let check_inner = |item: &Item, errors: &mut Vec<Error>| match item {
        // These check themselves, and would report each function twice.
        Item::Impl(ItemImpl { attrs, .. }) | Item::Mod(syn::ItemMod { attrs, .. })
            if has(attrs, "require_governed") => {}
        _ => check_item(item, errors),
    };
    match item {
        Item::Fn(function) => {
            errors.extend(check_function(&function.attrs, is_public(&function.vis), &function.sig));
        }
        Item::Impl(block) => errors.extend(block.items.iter().filter_map(|item| {
            let ImplItem::Fn(method) = item else { return None };
            // A trait's methods are as public as the trait, which may be anyone's.
            let public = block.trait_.is_some() || is_public(&method.vis);
            check_function(&method.attrs, public, &method.sig)
        })),
        Item::Trait(definition) => errors.extend(definition.items.iter().filter_map(|item| {
            let TraitItem::Fn(method) = item else { return None };
            method.default.as_ref()?;
            check_function(&method.attrs, is_public(&definition.vis), &method.sig)
        })),
        Item::Mod(module) => match &module.content {
            Some((_, items)) => items.iter().for_each(|item| check_inner(item, errors)),
            None => errors.push(Error::new(
                module.ident.span(),
                "`#[require_governed]` cannot see into a module in another file; make it inline",
            )),
        },
        _ => {}
    }
}

fn check_function(attributes: &[Attribute], public: bool, signature: &Signature) -> Option<Error> {
    let name = &signature.ident;
    let tool = TOOL_ATTRIBUTES.iter().any(|tool| has(attributes, tool));
    let message = match (has(attributes, "governed"), has(attributes, "ungoverned")) {
        (true, true) => format!("`{name}` is both `#[governed]` and `#[ungoverned]`; keep one"),
        (false, false) if tool || public => format!(
            "`{name}` is {} but not governed, which `#[require_governed]` forbids\n\
             help: add `#[governed(blast_radius = \"..\")]`, or `#[ungoverned(reason = \"..\")]`",
            if tool { "a tool" } else { "public" },
        ),
        _ => return None,
    };
    Some(Error::new(name.span(), message))
}

fn has(attributes: &[Attribute], name: &str) -> bool {
    attributes.iter().any(|it| is_named(it, name))
}

fn is_public(visibility: &Visibility) -> bool {
    match visibility {
        Visibility::Public(_) => true,
        Visibility::Restricted(scope) => !scope.path.is_ident("self"),
        Visibility::Inherited => false,
    }
}
