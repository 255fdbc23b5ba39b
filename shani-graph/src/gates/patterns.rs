//! Searching text for many regular expressions in one pass.

use std::{convert::Infallible, ops::Range};

use regex::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};
use regex_syntax::{
    ParserBuilder,
    ast::{self, AssertionKind, Ast},
    hir::literal::Extractor,
};

/// The most memory for the compiled set, and for each searching thread's cache of it.
const MAX_BYTES: usize = 128 << 20;
/// Up to this many vectorized searches for a prefix take less time than one pass of the set.
const FEW: usize = 8;

#[derive(Clone, Debug, Default)]

pub(super) struct Patterns {
    /// The patterns without their word boundaries. With one in it, the whole set would fall back
    /// to an engine hundreds of times slower on meeting a character outside ASCII.
    loose: RegexSet,
    /// The patterns that lost a boundary, as written, to confirm a loose match.
    exact: Vec<Option<Regex>>,
    /// If the patterns are few and each starts with a literal: those, to rule out clean text.
    screen: Option<Vec<Regex>>,
}

impl Patterns {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let (mut loose, mut exact) = (Vec::new(), Vec::new());
        for (pattern, number) in patterns.iter().zip(1..) {
            // The error's own text quotes the pattern, which may be a secret.
            let invalid = |cause: &dyn ToString| {
                let cause = cause.to_string();
                let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!("blocked pattern {number} is invalid: {cause}")
            };
            let ast = ast::parse::Parser::new().parse(pattern).map_err(|error| invalid(&error))?;
            let mut translator = regex_syntax::hir::translate::Translator::new();
            translator.translate(pattern, &ast).map_err(|error| invalid(&error))?;
            let Ok(boundaries) = ast::visit(&ast, WordBoundaries(Vec::new()));
            let confirm = || RegexBuilder::new(pattern).case_insensitive(true).build();
            let confirm = (!boundaries.is_empty()).then(confirm).transpose();
            exact.push(confirm.map_err(|error| invalid(&error))?);
            let mut without = pattern.clone();
            boundaries.into_iter().rev().for_each(|span| without.replace_range(span, "(?:)"));
            loose.push(without);
        }
        let screen = (loose.len() <= FEW)
            .then(|| loose.iter().map(|it| with_prefix(it)).collect())
            .flatten();
        let mut set = RegexSetBuilder::new(loose);
        set.case_insensitive(true).size_limit(MAX_BYTES).dfa_size_limit(MAX_BYTES);
        let loose = set.build().map_err(|error| format!("the blocked patterns: {error}"))?;
        Ok(Self { loose, exact, screen })
    }

    pub fn is_empty(&self) -> bool {
        self.exact.is_empty()
    }

    /// The index of each pattern that occurs in the text.
    pub fn found_in(&self, text: &str) -> impl Iterator<Item = usize> {
        let is_suspect =
            self.screen.as_ref().is_none_or(|all| all.iter().any(|it| it.is_match(text)));
        let candidates = is_suspect.then(|| self.loose.matches(text));
        let confirmed = move |&at: &usize| self.exact[at].as_ref().is_none_or(|r| r.is_match(text));
        candidates.into_iter().flatten().filter(confirmed)
    }
}

/// The pattern compiled alone, if every match of it starts with one of a few literals.
fn with_prefix(pattern: &str) -> Option<Regex> {
    let hir = ParserBuilder::new().case_insensitive(true).build().parse(pattern).ok()?;
    Extractor::new().extract(&hir).min_literal_len().filter(|&length| length >= 3)?;
    RegexBuilder::new(pattern).case_insensitive(true).build().ok()
}

struct WordBoundaries(Vec<Range<usize>>);

impl ast::Visitor for WordBoundaries {
    type Output = Vec<Range<usize>>;
    type Err = Infallible;

    fn finish(self) -> Result<Self::Output, Infallible> {
        Ok(self.0)
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), Infallible> {
        use AssertionKind::{EndLine, EndText, StartLine, StartText};
        if let Ast::Assertion(assertion) = ast
            && !matches!(assertion.kind, StartLine | EndLine | StartText | EndText)
        {
            self.0.push(assertion.span.start.offset..assertion.span.end.offset);
        }
        Ok(())
    }
}
