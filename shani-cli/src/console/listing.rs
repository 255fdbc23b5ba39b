//! Filtering a list, and cutting it into pages.

use std::borrow::Borrow;

use serde::Deserialize;

pub(super) const PAGE: usize = 50;
const MOST_SHOWN_CHARS: usize = 240;

/// Which part of a list is asked for.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Selection {
    pub q: String,
    pub page: usize,
}

pub(super) struct Listing<T> {
    pub items: Vec<T>,
    pub q: String,
    /// From 0.
    pub page: usize,
    /// How many items match, on all pages.
    pub total: usize,
}

impl<T> Listing<T> {
    /// Keeps the items whose `text` holds every word of the filter, in any case.
    pub fn new(
        mut items: Vec<T>,
        Selection { q, page }: Selection,
        text: fn(&T) -> String,
    ) -> Self {
        let words: Vec<_> = q.split_whitespace().map(str::to_lowercase).collect();
        if !words.is_empty() {
            items.retain(|item| {
                let text = text(item).to_lowercase();
                words.iter().all(|word| text.contains(word))
            });
        }
        let total = items.len();
        let page = page.min(total.saturating_sub(1) / PAGE);
        Self { items: items.into_iter().skip(page * PAGE).take(PAGE).collect(), q, page, total }
    }

    pub fn has_more(&self) -> bool {
        (self.page + 1) * PAGE < self.total
    }

    pub fn range(&self) -> String {
        let before = self.page * PAGE;
        match self.items.len() {
            0 => String::new(),
            shown => format!("{}–{} of {}", before + 1, before + shown, grouped(self.total as u64)),
        }
    }
}

/// The start of a text, for a row. Never use it on what a person approves.
pub(super) fn brief(text: &str) -> String {
    match text.char_indices().nth(MOST_SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A number with its digits in threes.
pub(super) fn grouped(number: impl Borrow<u64>) -> String {
    let number = *number.borrow();
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
