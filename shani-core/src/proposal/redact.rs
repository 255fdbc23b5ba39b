//! Replaces secrets with keyed digests, so that they are bound but cannot be read or guessed.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use serde::Serialize;

use super::{Document, Evidence, Proposal, secrets::Secrets};
use crate::{
    canonical::{REDACTED, SHOWN, Value, is_secret_name},
    digest::{Digest, DigestKey},
};

pub(super) struct Redactor<'a> {
    pub secrets: &'a Secrets,
    pub key: &'a DigestKey,
    pub tool: &'a str,
}

impl Redactor<'_> {
    /// Hides the arguments named in `redacted`, and every other secret and echo.
    pub fn propose(&self, clear: Document<'_>, redacted: &BTreeSet<String>) -> Proposal {
        let mut arguments = BTreeMap::new();
        if let Value::Object(clear) = clear.arguments {
            for (name, value) in clear {
                arguments.insert(name.clone(), self.member(value, redacted.contains(name)));
            }
        }
        let target = clear.target.map(|target| self.secrets.scrub(target));
        let target_hidden = matches!(target, Some(Cow::Owned(_)));
        let evidence: Vec<_> =
            clear.evidence.iter().map(|item| self.evidence(item, target_hidden)).collect();
        Document {
            arguments: &Value::Object(arguments),
            evidence: &evidence,
            evidence_digest: (evidence != clear.evidence).then(|| self.digest(clear.evidence)),
            target: target.as_deref(),
            target_digest: target_hidden.then(|| self.digest(clear.target)),
            ..clear
        }
        .proposal()
    }

    fn member(&self, value: &Value, secret: bool) -> Value {
        if secret { self.stand_in(value, None) } else { self.value(value) }
    }

    fn value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => match self.secrets.scrub(text) {
                Cow::Borrowed(_) => value.clone(),
                Cow::Owned(shown) => self.stand_in(value, Some(shown)),
            },
            Value::Array(items) => Value::Array(items.iter().map(|it| self.value(it)).collect()),
            Value::Object(members) => Value::Object(
                members
                    .iter()
                    .map(|(key, member)| (self.key(key), self.member(member, is_secret_name(key))))
                    .collect(),
            ),
            Value::Null | Value::Bool(_) => value.clone(),
            number if self.secrets.contains(&number.to_string()) => self.stand_in(number, None),
            number => number.clone(),
        }
    }

    fn key(&self, key: &str) -> String {
        match self.secrets.scrub(key) {
            Cow::Borrowed(key) => key.to_owned(),
            Cow::Owned(shown) => format!("{REDACTED} {shown} {}", self.digest(key)),
        }
    }

    fn evidence(&self, item: &Evidence, target_hidden: bool) -> Evidence {
        let (source, content) =
            (self.secrets.scrub(&item.source), self.secrets.scrub(&item.content));
        // A signature over hidden text would let anyone test guesses at it.
        let intact = !target_hidden && source == item.source && content == item.content;
        let attestation = item.attestation.clone().filter(|_| intact);
        Evidence { attestation, ..Evidence::new(source, content, item.confidence) }
    }

    fn stand_in(&self, value: &Value, shown: Option<String>) -> Value {
        let digest = (REDACTED.to_owned(), Value::String(self.digest(value).to_string()));
        let shown = shown.map(|shown| (SHOWN.to_owned(), Value::String(shown)));
        Value::Object([digest].into_iter().chain(shown).collect())
    }

    /// The tool is mixed in, so the log does not show that two tools were given the same secret.
    fn digest(&self, secret: impl Serialize) -> Digest {
        let json = serde_json::to_vec(&(self.tool, secret)).expect("plain data with text keys");
        self.key.digest(&[b"shani/redacted", &json])
    }
}
