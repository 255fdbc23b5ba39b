//! Generates the update type, its setters and the `State` impl.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, Type, ext::IdentExt, parse_quote, spanned::Spanned};

use super::ast::{Field, Merge, State};

pub fn state(state: &State) -> TokenStream {
    let State { input, krate, fields } = state;
    let (vis, name, generics) = (&input.vis, &input.ident, &input.generics);
    let update = format_ident!("{name}Update");
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let doc = format!(" A change to some fields of [`{name}`], as a node returns it.");
    let serde = quote!(#krate::graph::__private::serde).to_string();
    let serialize = serde_bound(fields, quote!(#krate::graph::__private::serde::Serialize), |f| {
        f.storage.serialize_with.is_none()
    });
    let owned = quote!(#krate::graph::__private::serde::de::DeserializeOwned);
    let deserialize = serde_bound(fields, owned, |f| f.storage.deserialize_with.is_none());

    let names: Vec<_> = fields.iter().map(|field| field.name).collect();
    let members = fields.iter().map(|field| member(field, state, &update));
    let setters = fields.iter().map(setter);
    let codecs = fields.iter().map(|field| codecs(field, state));
    let change = Ident::new("change", Span::mixed_site());
    let merges = fields.iter().map(|field| merge(field, &change));
    let replaced = fields.iter().filter(|field| matches!(field.merge, Merge::Replace));
    let replaced = replaced.map(|Field { name, .. }| {
        let label = name.unraw().to_string();
        quote!(#change.#name.is_some().then_some(#label))
    });
    let debug = debug(state, &update);
    let mut shared = generics.clone();
    if !generics.params.is_empty() {
        let bound = quote!(::core::marker::Send + ::core::marker::Sync + 'static);
        let types: [Type; 2] = [parse_quote!(Self), parse_quote!(#update #arguments)];
        shared.make_where_clause().predicates.extend(types.map(|ty| deferred(&ty, &bound)));
    }
    let shared = shared.where_clause;

    quote! {
        #[doc = #doc]
        #[derive(#krate::graph::__private::serde::Serialize)]
        #[derive(#krate::graph::__private::serde::Deserialize)]
        #[serde(crate = #serde, bound(serialize = #serialize, deserialize = #deserialize))]
        #[must_use = "an update changes nothing until a node returns it"]
        #vis struct #update #generics #bounds { #(#members,)* }

        #[allow(dead_code, clippy::wrong_self_convention, clippy::should_implement_trait)]
        impl #parameters #update #arguments #bounds { #(#setters)* #(#codecs)* }

        #[automatically_derived]
        impl #parameters ::core::default::Default for #update #arguments #bounds {
            fn default() -> Self {
                Self { #(#names: ::core::option::Option::None,)* }
            }
        }

        #debug

        #[automatically_derived]
        impl #parameters #krate::graph::State for #name #arguments #shared {
            type Update = #update #arguments;

            fn apply(&mut self, #change: Self::Update) { #(#merges)* }

            fn replaced(
                #change: &Self::Update,
            ) -> impl ::core::iter::Iterator<Item = &'static str> {
                [#(#replaced,)* ::core::option::Option::None].into_iter().flatten()
            }
        }
    }
}

/// Requires a trait of each field. The `for` defers the check to where the impl is used, so a
/// state that is never stored or printed may hold anything.
fn deferred(ty: &Type, bound: &TokenStream) -> syn::WherePredicate {
    parse_quote!(for<'__any> #ty: #bound)
}

fn serde_bound(fields: &[Field], bound: TokenStream, plain: fn(&Field) -> bool) -> String {
    let fields = fields.iter().filter(|field| !field.storage.skip && plain(field));
    let bounds = fields.map(|field| deferred(field.ty, &bound));
    quote!(#(#bounds),*).to_string()
}

fn codec_names(field: &Field) -> (Ident, Ident) {
    (format_ident!("__write_{}", field.name), format_ident!("__read_{}", field.name))
}

/// An absent field is left out of storage, so `null` is free to mean "set to `None`".
fn member(field: &Field, state: &State, update: &Ident) -> TokenStream {
    let Field { name, vis, ty, storage, .. } = field;
    let (_, arguments, _) = state.input.generics.split_for_impl();
    let (krate, arguments, (write, read)) =
        (&state.krate, arguments.as_turbofish(), codec_names(field));
    let own = |codec| quote!(#update #arguments::#codec).to_string();
    let write = storage.serialize_with.as_ref().map(|_| own(write)).into_iter();
    let read = match storage.deserialize_with {
        Some(_) => own(read),
        None => quote!(#krate::graph::__private::present).to_string(),
    };
    let options = match storage.skip {
        true => quote!(skip),
        false => quote! {
            default, skip_serializing_if = "::core::option::Option::is_none",
            deserialize_with = #read #(, serialize_with = #write)*
        },
    };
    let doc = format!(" What this update does to `{}`, if anything.", name.unraw());
    quote!(#[doc = #doc] #[serde(#options)] #vis #name: ::core::option::Option<#ty>)
}

/// Adapts a field's own serde functions to the `Option` around it.
fn codecs(field: &Field, state: &State) -> TokenStream {
    let (Field { ty, storage, .. }, krate) = (field, &state.krate);
    let serde = quote!(#krate::graph::__private::serde);
    let (write, read) = codec_names(field);
    let (serialize, deserialize) = (storage.serialize_with.iter(), storage.deserialize_with.iter());
    quote! {
        #(fn #write<__S: #serde::Serializer>(
            __value: &::core::option::Option<#ty>,
            __to: __S,
        ) -> ::core::result::Result<__S::Ok, __S::Error> {
            match __value {
                ::core::option::Option::Some(__value) => #serialize(__value, __to),
                ::core::option::Option::None => __to.serialize_none(),
            }
        })*
        #(fn #read<'de, __D: #serde::Deserializer<'de>>(
            __from: __D,
        ) -> ::core::result::Result<::core::option::Option<#ty>, __D::Error> {
            #deserialize(__from).map(::core::option::Option::Some)
        })*
    }
}

fn setter(Field { name, vis, ty, merge, .. }: &Field) -> TokenStream {
    let value = Ident::new("value", Span::mixed_site());
    let (verb, parameter, body) = match merge {
        Merge::Replace => {
            ("Replaces", quote!(#ty), quote!(self.#name = ::core::option::Option::Some(#value)))
        }
        Merge::Append => (
            "Appends to",
            quote_spanned! {ty.span()=>
                impl ::core::iter::IntoIterator<Item = <#ty as ::core::iter::IntoIterator>::Item>
            },
            quote!(::core::iter::Extend::extend(self.#name.get_or_insert_default(), #value)),
        ),
        Merge::Reducer(reducer) => (
            "Merges a value into",
            quote!(#ty),
            quote! {
                match &mut self.#name {
                    ::core::option::Option::Some(__held) => #reducer(__held, #value),
                    __empty => *__empty = ::core::option::Option::Some(#value),
                }
            },
        ),
    };
    let doc = format!(" {verb} `{}`.", name.unraw());
    quote! {
        #[doc = #doc]
        #vis fn #name(mut self, #value: #parameter) -> Self {
            #body;
            self
        }
    }
}

fn merge(Field { name, merge, .. }: &Field, change: &Ident) -> TokenStream {
    let value = Ident::new("value", Span::mixed_site());
    let merge = match merge {
        Merge::Replace => quote!(self.#name = #value),
        Merge::Append => quote!(::core::iter::Extend::extend(&mut self.#name, #value)),
        Merge::Reducer(reducer) => quote!(#reducer(&mut self.#name, #value)),
    };
    quote!(if let ::core::option::Option::Some(#value) = #change.#name { #merge; })
}

/// Prints only the fields that are set.
fn debug(State { input, fields, .. }: &State, update: &Ident) -> TokenStream {
    let (mut generics, bound) = (input.generics.clone(), quote!(::core::fmt::Debug));
    generics.make_where_clause().predicates.extend(fields.iter().map(|f| deferred(f.ty, &bound)));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let title = update.to_string();
    let names = fields.iter().map(|field| field.name);
    let labels = fields.iter().map(|field| field.name.unraw().to_string());
    quote! {
        #[automatically_derived]
        impl #parameters ::core::fmt::Debug for #update #arguments #bounds {
            fn fmt(&self, __to: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                let mut __to = __to.debug_struct(#title);
                #(if let ::core::option::Option::Some(__value) = &self.#names {
                    __to.field(#labels, __value);
                })*
                __to.finish()
            }
        }
    }
}
