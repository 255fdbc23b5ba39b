//! Which schema applies to each field of an object, and to each item of an array.

use std::collections::BTreeSet;

use super::{Kinds, Reader, Schema, Shape, Term, expand};
use crate::contract::{Direction, document::Node};

/// What one term says about fields. Terms stay apart because `additionalProperties` sees only the
/// declarations beside it.
#[derive(Default)]
pub(super) struct Members<'a> {
    /// `properties` objects, or Swagger form parameters.
    declared: Option<Node<'a>>,
    form_field: Option<Node<'a>>,
    patterns: Option<Node<'a>>,
    rest: Option<Node<'a>>,
    /// For `unevaluatedProperties`: the other terms whose declarations `rest` leaves alone.
    scope: Vec<Node<'a>>,
}

/// What one term says about items.
pub(super) struct Items<'a> {
    prefix: Option<Node<'a>>,
    rest: Option<Node<'a>>,
    rest_from: usize,
}

/// A field, or a class of undeclared ones.
#[derive(Clone, Copy)]
pub(in crate::contract) enum Name<'n> {
    Exactly(&'n str),
    Matching(&'n str),
    Other,
}

fn tuple(node: Node<'_>) -> (Option<Node<'_>>, Option<Node<'_>>) {
    match node.get("items") {
        Some(list) if list.is_array() => (Some(list), node.get("additionalItems")),
        rest => (node.get("prefixItems"), rest),
    }
}

impl<'a> Shape<'a> {
    pub(super) fn add_containers(&mut self, reader: &Reader<'a>, node: Node<'a>) {
        let declared = node.get("properties");
        let (patterns, rest) = (node.get("patternProperties"), node.get("additionalProperties"));
        if declared.or(patterns).or(rest).is_some() {
            self.members.push(Members { declared, patterns, rest, ..Members::default() });
        }
        for field in declared.into_iter().flat_map(Node::members) {
            self.fields.entry(field.key()).or_insert(field);
        }
        let (prefix, rest) = tuple(node);
        if prefix.or(rest).is_some() {
            self.items.push(Items { prefix, rest, rest_from: prefix.map_or(0, Node::len) });
        }

        if let Some(rest) = node.get("unevaluatedProperties") {
            let scope = self.scope_of(reader, node);
            let takes_all = |inner: &Node<'a>| {
                inner.get("additionalProperties").is_some()
                    || (*inner != node && inner.get("unevaluatedProperties").is_some())
            };
            if !scope.iter().any(takes_all) {
                self.members.push(Members { rest: Some(rest), scope, ..Members::default() });
            }
        }
        if let Some(rest) = node.get("unevaluatedItems") {
            let tuples: Vec<_> = self.scope_of(reader, node).into_iter().map(tuple).collect();
            if tuples.iter().all(|(_, rest)| rest.is_none()) {
                let longest = tuples.iter().filter_map(|(prefix, _)| Some((*prefix)?.len())).max();
                self.items.push(Items {
                    prefix: None,
                    rest: Some(rest),
                    rest_from: longest.unwrap_or(0),
                });
            }
        }
    }

    pub(super) fn add_form_field(&mut self, parameter: Node<'a>) {
        let name = parameter.get_str("name").unwrap_or_default();
        self.kinds = self.kinds & Kinds::OBJECT;
        self.constrained = true;
        self.members.push(Members { form_field: Some(parameter), ..Members::default() });
        self.fields.insert(name, parameter);
        self.required.extend(parameter.flag("required").map(|at| (name, at)));
    }

    /// The terms of this shape that apply in place under `node`.
    fn scope_of(&self, reader: &Reader<'a>, node: Node<'a>) -> Vec<Node<'a>> {
        let under = expand::nodes_under(reader, node);
        self.terms.nodes().filter(|term| under.contains(&Term::Node(*term))).collect()
    }

    /// Whether the schema given for a field could be wrong, because a pattern cannot be run or a
    /// condition may declare the field.
    pub(super) fn is_unsure_of_fields(&self, reader: &Reader<'a>) -> bool {
        let unevaluated = self.members.iter().any(|members| !members.scope.is_empty());
        (unevaluated && (self.branch.is_some() || !self.opaque.is_empty()))
            || self.field_patterns().iter().any(|pattern| reader.matches(pattern, "").is_none())
    }

    pub fn field_patterns(&self) -> BTreeSet<&'a str> {
        let all = self.members.iter().filter_map(|members| members.patterns);
        all.flat_map(Node::members).map(Node::key).collect()
    }

    pub fn field(&self, reader: &Reader<'a>, name: Name<'_>) -> Schema<'a> {
        let stated = |declared: Option<Node<'a>>, patterns: Option<Node<'a>>| {
            let exact = match name {
                Name::Exactly(name) => declared.and_then(|all| all.member(name)),
                _ => None,
            };
            let matching =
                patterns.into_iter().flat_map(Node::members).filter(move |each| match name {
                    Name::Exactly(name) => reader.matches(each.key(), name) == Some(true),
                    Name::Matching(pattern) => each.key() == pattern,
                    Name::Other => false,
                });
            exact.into_iter().chain(matching)
        };
        let mut nodes = Vec::new();
        for members in &self.members {
            let before = nodes.len();
            nodes.extend(stated(members.declared, members.patterns));
            if let (Some(field), Name::Exactly(name)) = (members.form_field, name) {
                nodes.extend((field.get_str("name") == Some(name)).then_some(field));
            }
            let evaluated = members.scope.iter().any(|inner| {
                stated(inner.get("properties"), inner.get("patternProperties")).next().is_some()
            });
            if nodes.len() == before && !evaluated {
                nodes.extend(members.rest);
            }
        }
        reader.spend(self.members.len() / 16, self.at);
        reader.schema(nodes)
    }

    /// Where the field must be there in a message that goes this way.
    pub fn requires(
        &self,
        reader: &Reader<'a>,
        name: &str,
        direction: Direction,
    ) -> Option<Node<'a>> {
        let hidden = || reader.union(&self.field(reader, Name::Exactly(name))).is_hidden(direction);
        self.required.get(name).copied().filter(|_| !hidden())
    }

    /// How many leading items have a schema of their own.
    pub fn tuple_length(&self) -> usize {
        self.items.iter().map(|items| items.rest_from).max().unwrap_or(0)
    }

    pub fn item(&self, reader: &Reader<'a>, index: usize) -> Schema<'a> {
        reader.schema(self.items.iter().filter_map(|items| match index < items.rest_from {
            true => items.prefix?.item(index),
            false => items.rest,
        }))
    }
}
