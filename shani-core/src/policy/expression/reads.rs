//! One walk over an expression, which learns what it reads and refuses names that do not exist.

use std::collections::BTreeSet;

use cel::{
    IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
};
use regex::RegexBuilder;

use super::{
    ENV, MAX_DEPTH, ROOT,
    bind::{ARGS, VARIABLES},
};
use crate::policy::{
    checkpoint::check_regex,
    error::{nearest, suggest},
};

/// Offered in place of a misspelt function.
const COMMON_FUNCTIONS: [&str; 8] =
    ["contains", "startsWith", "endsWith", "matches", "size", "int", "double", "string"];

/// What an expression reads.
#[derive(Default)]
pub(in crate::policy) struct Reads {
    /// The arguments that it names.
    pub arguments: BTreeSet<String>,
    /// Those of them whose presence it tests, with `has` or `in`.
    pub tested: BTreeSet<String>,
    /// It uses `args` as a whole, so it may read any argument.
    pub all_arguments: bool,
    /// The variables other than `args`.
    pub variables: BTreeSet<&'static str>,
    /// Every key that it spells out, at any depth.
    pub fields: BTreeSet<String>,
}

impl Reads {
    pub(super) fn of(tree: &IdedExpr) -> Result<Self, String> {
        let mut walk = Walk::default();
        walk.visit(tree, 0)?;
        Ok(walk.reads)
    }
}

#[derive(Default)]
struct Walk<'e> {
    reads: Reads,
    /// The variables of the enclosing loops.
    locals: Vec<&'e str>,
}

impl<'e> Walk<'e> {
    fn visit(&mut self, node: &'e IdedExpr, depth: u16) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("an expression may nest at most {MAX_DEPTH} levels deep"));
        }
        let depth = depth + 1;
        if let Some(Lookup { map, key, test }) = Lookup::of(node) {
            self.reads.fields.insert(key.to_owned());
            if !is_args(map) || self.locals.contains(&ARGS) {
                return self.visit(map, depth);
            }
            self.reads.arguments.insert(key.to_owned());
            self.reads.tested.extend(test.then(|| key.to_owned()));
            return Ok(());
        }
        match &node.expr {
            Expr::Ident(name) => self.variable(name, node),
            Expr::Call(call) => {
                check_call(call)?;
                let mut operands = call.target.as_deref().into_iter().chain(&call.args);
                operands.try_for_each(|operand| self.visit(operand, depth))
            }
            Expr::List(list) => list.elements.iter().try_for_each(|item| self.visit(item, depth)),
            Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.visit(&entry.key, depth).and_then(|()| self.visit(&entry.value, depth))
                }
                EntryExpr::StructField(field) => self.visit(&field.value, depth),
            }),
            Expr::Comprehension(each) => {
                self.visit(&each.iter_range, depth)?;
                self.visit(&each.accu_init, depth)?;
                let outer = self.locals.len();
                let locals = [&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2);
                self.locals.extend(locals.map(String::as_str));
                for part in [&each.loop_cond, &each.loop_step, &each.result] {
                    self.visit(part, depth)?;
                }
                self.locals.truncate(outer);
                Ok(())
            }
            Expr::Struct(message) => Err(format!("unknown type `{}`", message.type_name)),
            Expr::Literal(_) | Expr::Select(_) | Expr::Unspecified => Ok(()),
        }
    }

    fn variable(&mut self, name: &str, node: &IdedExpr) -> Result<(), String> {
        if self.locals.contains(&name) {
            return Ok(());
        }
        if name == ARGS {
            self.reads.all_arguments = true;
        } else if let Some(known) = VARIABLES.into_iter().find(|known| *known == name) {
            self.reads.variables.insert(known);
        } else if cel::Value::resolve_val(node, &ROOT).is_err() {
            // The root knows the names of types, as in `type(args.id) == string`.
            let names = || VARIABLES.into_iter().chain([ARGS]);
            let help = match nearest(name, names()) {
                Some(_) => suggest(name, names()),
                None => format!("write `args.{name}` for an argument, or '{name}' for text"),
            };
            return Err(format!("unknown variable `{name}`; {help}"));
        }
        Ok(())
    }
}

/// `map.key` or `map['key']`, or as a test, `has(map.key)` or `'key' in map`.
pub(super) struct Lookup<'e> {
    pub map: &'e IdedExpr,
    pub key: &'e str,
    pub test: bool,
}

impl<'e> Lookup<'e> {
    pub fn of(node: &'e IdedExpr) -> Option<Self> {
        match &node.expr {
            Expr::Select(select) => {
                Some(Self { map: &select.operand, key: &select.field, test: select.test })
            }
            Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
                (operators::INDEX, [map, key]) => Some(Self { map, key: text(key)?, test: false }),
                (operators::IN, [key, map]) => Some(Self { map, key: text(key)?, test: true }),
                _ => None,
            },
            _ => None,
        }
    }
}

pub(super) fn is_args(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name == ARGS)
}

fn text(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn check_call(call: &CallExpr) -> Result<(), String> {
    let name = call.func_name.as_str();
    // Operators have names such as `_+_` and `@in`, which no one can write.
    let is_operator = !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_operator && ENV.function(name).is_none() {
        return Err(format!("unknown function `{name}`; {}", suggest(name, COMMON_FUNCTIONS)));
    }
    match call.args.last().and_then(text) {
        Some(pattern) if name == "matches" => check_regex(&RegexBuilder::new(pattern)),
        _ => Ok(()),
    }
}
