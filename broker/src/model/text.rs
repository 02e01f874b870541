//! The characters that a message may hold.

use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, Visitor};

/// Text as a client sent it. JSON can spell a lone surrogate, which no Rust string can hold.
#[derive(Clone, Debug)]
pub(crate) enum Text {
    Unicode(Arc<str>),
    Surrogate(u32),
}

impl Text {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Unicode(text) => text.len(),
            Self::Surrogate(_) => 3,
        }
    }

    /// The text, or the first code point in it that SQS forbids.
    pub(crate) fn allowed(self) -> Result<Arc<str>, u32> {
        match self {
            Self::Unicode(text) => first_forbidden(&text).map_or(Ok(text), |c| Err(c.into())),
            Self::Surrogate(code_point) => Err(code_point),
        }
    }
}

pub(crate) fn is_allowed(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='\u{FFFD}' | '\u{10000}'..)
}

pub(crate) fn first_forbidden(text: &str) -> Option<char> {
    // A pass without branches is vectorised. U+FFFE and U+FFFF start with the byte 0xEF.
    let suspect = text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == 0xEF));
    if suspect { text.chars().find(|&c| !is_allowed(c)) } else { None }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Asked for bytes, serde_json encodes a lone surrogate like any other code point.
        deserializer.deserialize_bytes(TextVisitor)
    }
}

struct TextVisitor;

impl Visitor<'_> for TextVisitor {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Text, E> {
        Ok(Text::Unicode(text.into()))
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Text, E> {
        match str::from_utf8(bytes) {
            Ok(text) => self.visit_str(text),
            Err(error) => match bytes[error.valid_up_to()..] {
                [0xED, high, low, ..] => Ok(Text::Surrogate(
                    0xD000 | u32::from(high & 0x3F) << 6 | u32::from(low & 0x3F),
                )),
                _ => Err(E::custom(error)),
            },
        }
    }
}
