//! Each function here is compiled twice, with and without the attribute, and must behave alike.

use std::cell::RefCell;

use shani::testing::TestGate;

thread_local!(static DROPPED: RefCell<String> = const { RefCell::new(String::new()) });

#[derive(serde::Serialize)]
struct Noisy(char);

impl Drop for Noisy {
    fn drop(&mut self) {
        DROPPED.with_borrow_mut(|dropped| dropped.push(self.0));
    }
}

macro_rules! twins {
    ($module:ident $(#[$governed:meta])?) => {
        mod $module {
            use std::{fmt::Display, num::ParseIntError, panic::Location};

            use super::{DROPPED, Noisy};

            type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

            $(#[$governed])?
            fn early(text: &str) -> Result<u8> {
                if text.is_empty() {
                    return Ok(0);
                }
                Ok(text.parse::<u8>()? + 1)
            }

            $(#[$governed])?
            async fn coerced(first: bool) -> Result<Box<dyn Display>> {
                if first {
                    return Ok(Box::new(1));
                }
                "2".parse::<u8>().map_err(|error: ParseIntError| error.to_string())?;
                Ok(Box::new("two"))
            }

            $(#[$governed])?
            fn opaque(count: usize) -> Result<impl Iterator<Item = impl Display>> {
                Ok((0..count).map(move |index| index * count))
            }

            $(#[$governed])?
            fn borrowed(items: &mut [u8], mut at: usize) -> Result<&mut u8> {
                at += 1;
                Ok(&mut items[at])
            }

            $(#[$governed])?
            fn drops(maybe_moved: Noisy, _unused: Noisy, consume: bool) -> Result<()> {
                let _local = Noisy('l');
                if consume {
                    drop(maybe_moved);
                }
                Ok(())
            }

            $(#[$governed])?
            fn drops_patterns(used: Noisy, _: Noisy, (_a, _): (Noisy, Noisy)) -> Result<char> {
                Ok(used.0)
            }

            impl Noisy {
                $(#[$governed])?
                async fn $module(self, _unused: Noisy, used: Noisy, _last: Noisy) -> Result<char> {
                    tokio::task::yield_now().await;
                    Ok(used.0)
                }
            }

            #[track_caller]
            $(#[$governed])?
            fn tracked() -> Result<(u32, String)> {
                Ok((Location::caller().line(), format!("{}", Location::caller().column())))
            }

            $(#[$governed])?
            fn configured(#[cfg(any())] absent: Missing, #[cfg(test)] present: u8) -> Result<u8> {
                Ok(present)
            }

            // These are names that generated code might have used.
            $(#[$governed])?
            fn hygienic(call: u8, governed: u8, never: u8) -> Result<u8> {
                #![allow(non_snake_case, dead_code)]
                use std::task::Poll::*;
                struct Some;
                struct Body;
                let Total = Ready(call + governed + never);
                Ok(if let Ready(total) = Total { total } else { 0 })
            }

            pub async fn observe() -> Vec<String> {
                let mut seen = Vec::new();
                let mut see = |value: &dyn std::fmt::Debug| {
                    seen.push(format!("{value:?}, dropping {}", DROPPED.take()));
                };
                see(&["", "1", "x"].map(early));
                for first in [true, false] {
                    see(&coerced(first).await.unwrap().to_string());
                }
                see(&opaque(3).unwrap().map(|item| item.to_string()).collect::<Vec<_>>());
                let mut items = [1, 2];
                *borrowed(&mut items, 0).unwrap() = 9;
                see(&items);
                see(&drops(Noisy('a'), Noisy('b'), true));
                see(&drops(Noisy('a'), Noisy('b'), false));
                see(&drops_patterns(Noisy('a'), Noisy('b'), (Noisy('c'), Noisy('d'))));
                see(&Noisy('s').$module(Noisy('a'), Noisy('b'), Noisy('c')).await);
                see(&(tracked().unwrap(), configured(1), hygienic(1, 2, 3)));
                seen
            }
        }
    };
}

// On one line, since that is the line that `Location::caller` gives for both.
macro_rules! both {
    () => {
        twins!(plain);
        twins!(with_attribute #[shani::governed(blast_radius = "isolated")]);
    };
}
both!();

#[tokio::test]
async fn a_governed_function_behaves_like_its_twin() {
    let gate = TestGate::new();
    let expected = plain::observe().await;
    assert_eq!(gate.scope(with_attribute::observe()).await, expected);
    assert_eq!(crate::endings(&gate).len(), 14);
}
