//! Showing untrusted text without letting it act on a terminal or mislead a reader.

use std::fmt::{self, Write};

/// Displays a value on one line, with control, bidirectional and invisible characters escaped.
///
/// ```
/// use shani_core::text::Plain;
///
/// assert_eq!(Plain("ok\x1b[2K\u{202e}\n").to_string(), r"ok\u{1b}[2K\u{202e}\n");
/// ```
pub struct Plain<T>(pub T);

impl<T: fmt::Display> fmt::Display for Plain<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(Escaping(f), "{}", self.0)
    }
}

struct Escaping<'a, 'f>(&'a mut fmt::Formatter<'f>);

impl Write for Escaping<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut shown = 0;
        for (at, hidden) in text.match_indices(is_hidden) {
            write!(self.0, "{}{}", &text[shown..at], hidden.escape_default())?;
            shown = at + hidden.len();
        }
        self.0.write_str(&text[shown..])
    }
}

/// Whether a character would act on a terminal, or go unseen.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}'
            | '\u{e0000}'..='\u{e007f}')
}
