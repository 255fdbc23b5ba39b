//! A state struct, and how each of its fields merges and is stored.

use syn::{
    Attribute, Data, DeriveInput, Error, Expr, ExprLit, ExprPath, Fields, Ident, Lit, Meta, Path,
    Result, Token, Type, Visibility, parse_quote, punctuated::Punctuated,
};

pub struct State<'a> {
    pub input: &'a DeriveInput,
    /// Where the `shani` crate is.
    pub krate: Path,
    pub fields: Vec<Field<'a>>,
}

pub struct Field<'a> {
    pub name: &'a Ident,
    pub vis: &'a Visibility,
    pub ty: &'a Type,
    pub merge: Merge,
    pub storage: Storage,
}

pub enum Merge {
    Replace,
    Append,
    Reducer(ExprPath),
}

/// The serde options without which a field's type may not be storable at all.
#[derive(Default)]
pub struct Storage {
    pub skip: bool,
    pub serialize_with: Option<ExprPath>,
    pub deserialize_with: Option<ExprPath>,
}

impl<'a> State<'a> {
    pub fn parse(input: &'a DeriveInput) -> Result<Self> {
        let fields = match &input.data {
            Data::Struct(data) if !matches!(data.fields, Fields::Unnamed(_)) => &data.fields,
            _ => {
                let message = "a graph's state is a struct with named fields";
                return Err(Error::new_spanned(&input.ident, message));
            }
        };
        let mut krate = parse_quote!(::shani);
        for attribute in named(&input.attrs, "state") {
            attribute.parse_nested_meta(|option| {
                if !option.path.is_ident("crate") {
                    return Err(option.error("expected `crate = path`; other options go on fields"));
                }
                krate = option.value()?.parse()?;
                Ok(())
            })?;
        }
        let fields = fields.iter().filter_map(|field| Some((field, field.ident.as_ref()?)));
        let fields = fields.map(|(field, name)| {
            let (merge, storage) = (Merge::parse(&field.attrs)?, Storage::parse(&field.attrs)?);
            Ok(Field { name, vis: &field.vis, ty: &field.ty, merge, storage })
        });
        Ok(Self { input, krate, fields: fields.collect::<Result<_>>()? })
    }
}

impl Merge {
    fn parse(attributes: &[Attribute]) -> Result<Self> {
        let mut merge = Self::Replace;
        for attribute in named(attributes, "state") {
            attribute.parse_nested_meta(|option| {
                merge = if !matches!(merge, Self::Replace) {
                    return Err(option.error("a field has one of `append` and `reducer`, once"));
                } else if option.path.is_ident("append") {
                    Self::Append
                } else if option.path.is_ident("reducer") {
                    Self::Reducer(path_of(option.value()?.parse()?)?)
                } else {
                    return Err(option.error("expected `append` or `reducer = function`"));
                };
                Ok(())
            })?;
        }
        Ok(merge)
    }
}

impl Storage {
    fn parse(attributes: &[Attribute]) -> Result<Self> {
        let mut storage = Self::default();
        // Options that do not parse are serde's to report.
        let lists = named(attributes, "serde").filter_map(|attribute| {
            attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).ok()
        });
        for option in lists.flatten() {
            match option {
                Meta::Path(flag) if flag.is_ident("skip") => storage.skip = true,
                Meta::NameValue(pair) if pair.path.is_ident("with") => {
                    let module = path_of(pair.value)?;
                    storage.serialize_with = Some(parse_quote!(#module::serialize));
                    storage.deserialize_with = Some(parse_quote!(#module::deserialize));
                }
                Meta::NameValue(pair) if pair.path.is_ident("serialize_with") => {
                    storage.serialize_with = Some(path_of(pair.value)?);
                }
                Meta::NameValue(pair) if pair.path.is_ident("deserialize_with") => {
                    storage.deserialize_with = Some(path_of(pair.value)?);
                }
                _ => {}
            }
        }
        Ok(storage)
    }
}

fn named<'a>(attributes: &'a [Attribute], name: &'a str) -> impl Iterator<Item = &'a Attribute> {
    attributes.iter().filter(move |attribute| attribute.path().is_ident(name))
}

/// A path, bare or in quotes as serde writes it.
fn path_of(value: Expr) -> Result<ExprPath> {
    match value {
        Expr::Path(path) => Ok(path),
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => text.parse(),
        other => Err(Error::new_spanned(other, "expected the path of a function")),
    }
}
