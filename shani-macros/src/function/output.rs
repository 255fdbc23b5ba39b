//! What a body evaluates to.

use proc_macro2::Span;
use syn::{
    AssocType, GenericArgument, PathArguments, PathSegment, ReturnType, Signature, Type,
    parse_quote, parse_quote_spanned,
    spanned::Spanned,
    visit::Visit,
    visit_mut::{self, VisitMut},
};

/// The return type, or the returned future's output.
pub struct Output {
    /// The type as it can be written inside the body, with `_` for each `impl Trait`.
    /// `None` if an alias of a future hides it.
    pub annotation: Option<Type>,
    /// Whether the annotation is the whole type, with nothing left to infer.
    pub is_complete: bool,
    /// Where an error about the type points.
    pub span: Span,
}

impl Output {
    pub(super) fn of(sig: &Signature, returns_future: bool) -> Self {
        let (mut annotation, span) = match &sig.output {
            ReturnType::Default => (Some(parse_quote!(())), sig.ident.span()),
            ReturnType::Type(_, ty) if returns_future => {
                let mut future = FutureOutput(None);
                future.visit_type(ty);
                (future.0.cloned(), future.0.unwrap_or(ty).span())
            }
            ReturnType::Type(_, ty) => (Some((**ty).clone()), ty.span()),
        };
        let mut erase = EraseUnwritable { found: false };
        annotation.iter_mut().for_each(|ty| erase.visit_type_mut(ty));
        Self { is_complete: annotation.is_some() && !erase.found, annotation, span }
    }

    /// Whether the type is spelled `Result<..>`.
    pub fn is_spelled_result(&self) -> bool {
        let Some(Type::Path(ty)) = &self.annotation else { return false };
        ty.path.segments.last().is_some_and(|segment| segment.ident == "Result")
    }

    /// Whether the type is `()`.
    pub fn is_unit(&self) -> bool {
        matches!(&self.annotation, Some(Type::Tuple(tuple)) if tuple.elems.is_empty())
    }
}

/// Finds the `T` of the outermost `Future<Output = T>` or `BoxFuture<'_, T>`.
struct FutureOutput<'a>(Option<&'a Type>);

impl<'a> Visit<'a> for FutureOutput<'a> {
    fn visit_path_segment(&mut self, segment: &'a PathSegment) {
        let PathArguments::AngleBracketed(generics) = &segment.arguments else { return };
        let name = segment.ident.to_string();
        match (name.as_str(), generics.args.last()) {
            ("Future", Some(GenericArgument::AssocType(AssocType { ty, .. })))
            | ("BoxFuture" | "LocalBoxFuture", Some(GenericArgument::Type(ty))) => {
                self.0 = Some(ty)
            }
            ("Pin" | "Box", Some(inner)) => self.visit_generic_argument(inner),
            _ => {}
        }
    }
}

struct EraseUnwritable {
    found: bool,
}

impl VisitMut for EraseUnwritable {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        if matches!(ty, Type::ImplTrait(_) | Type::Never(_)) {
            *ty = parse_quote_spanned!(ty.span()=> _);
            self.found = true;
        }
        visit_mut::visit_type_mut(self, ty);
    }
}
