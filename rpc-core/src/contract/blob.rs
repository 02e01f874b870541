//! Bytes in a request or a response.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use data_encoding::{BASE64, BASE64_NOPAD, Encoding};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Base64 as any language writes it: in either alphabet, with or without padding and line ends.
static ANY_BASE64: LazyLock<Encoding> = LazyLock::new(|| {
    let mut specification = BASE64_NOPAD.specification();
    (specification.translate.from, specification.translate.to) = ("-_".into(), "+/".into());
    specification.ignore = "\r\n".into();
    specification.encoding().expect("the added characters are not in the alphabet")
});

/// Bytes that travel as base64 text, so that 700 KB fit in one message. A `Vec<u8>` would be an array
/// of numbers, and nearly three times as large.
///
/// ```
/// use sqs_rpc_core::{Blob, to_json};
///
/// let image = Blob::from(b"GIF89a".to_vec());
/// assert_eq!((image.len(), to_json(&image).unwrap().as_str()), (6, r#""R0lGODlh""#));
/// assert_eq!(image.into_vec(), b"GIF89a");
/// ```
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Blob(Vec<u8>);

impl Blob {
    /// Its bytes.
    pub fn into_vec(self) -> Vec<u8> {
        self.0
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl From<&[u8]> for Blob {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }
}

impl From<Blob> for Vec<u8> {
    fn from(blob: Blob) -> Self {
        blob.0
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Blob {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Blob({} bytes)", self.len())
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(self))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let bytes = ANY_BASE64.decode(text.trim_end_matches(['=', '\r', '\n']).as_bytes());
        bytes.map(Self).map_err(|error| de::Error::custom(format_args!("expected base64: {error}")))
    }
}

#[cfg(feature = "schemars")]
impl schemars::JsonSchema for Blob {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Blob".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "contentEncoding": "base64"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_written_in_standard_base64_and_read_in_any() {
        let blob = Blob::from(vec![0xfb, 0xff, 0xfe, 0]);
        assert_eq!(crate::to_json(&blob).unwrap(), r#""+//+AA==""#);
        for json in [r#""+//+AA==""#, r#""-__-AA""#, r#""+\/\/+\r\nAA==\n""#] {
            assert_eq!(serde_json::from_str::<Blob>(json).unwrap(), blob);
        }
        assert_eq!(serde_json::from_str::<Blob>(r#""""#).unwrap(), Blob::default());
        for json in [r#""AA==AA==""#, r#""A""#, r#""no base64""#] {
            let error = serde_json::from_str::<Blob>(json).unwrap_err();
            assert!(error.to_string().contains("expected base64"), "{json}: {error}");
        }
    }
}
