//! The attributes that a sender puts on a message: their rules and their digest.

use std::borrow::Cow;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest as _, Md5};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use crate::error::{Code, Error, Result};
use crate::model::name::is_identifier;
use crate::model::number::{self, NumberError};
use crate::model::text::{self, Text};

const MAX_ATTRIBUTES: usize = 10;
const MAX_NAME_CHARS: usize = 256;
const MAX_TYPE_BYTES: usize = 256;
pub(crate) const TRACE_HEADER: &str = "AWSTraceHeader";

pub(crate) type Digest = [u8; 16];

/// RPC's own names arrive in process as constants, which cores can share with no count to fight over.
pub(crate) type Name = Cow<'static, str>;

/// An attribute's value as a client sent it.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct SentValue {
    data_type: Option<Cow<'static, str>>,
    string_value: Option<Text>,
    #[serde(default, deserialize_with = "from_base64")]
    binary_value: Option<Arc<[u8]>>,
    #[serde(default, deserialize_with = "has_items")]
    string_list_values: bool,
    #[serde(default, deserialize_with = "has_items")]
    binary_list_values: bool,
}

fn has_items<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    Ok(Option::<Vec<IgnoredAny>>::deserialize(from)?.is_some_and(|list| !list.is_empty()))
}

fn from_base64<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Arc<[u8]>>, D::Error> {
    Option::<String>::deserialize(from)?
        .map(|text| BASE64_STANDARD.decode(text).map(Arc::from).map_err(serde::de::Error::custom))
        .transpose()
}

impl SentValue {
    /// In the order of the fields.
    pub(crate) const MEMBERS: [&str; 5] =
        ["DataType", "StringValue", "BinaryValue", "StringListValues", "BinaryListValues"];

    pub(crate) fn text(data_type: &'static str, text: Arc<str>) -> Self {
        Self {
            data_type: Some(data_type.into()),
            string_value: Some(Text::Unicode(text)),
            ..Self::default()
        }
    }

    /// What this counts towards the size of its message, the attribute's name aside.
    pub(crate) fn size(&self) -> usize {
        self.data_type.as_deref().map_or(0, str::len)
            + self.string_value.as_ref().map_or(0, Text::len)
            + self.binary_value.as_deref().map_or(0, <[u8]>::len)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MessageAttribute {
    pub(crate) name: Name,
    pub(crate) data_type: Cow<'static, str>,
    pub(crate) value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Text(Arc<str>),
    Binary(Arc<[u8]>),
}

impl Value {
    pub(crate) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
        }
    }
}

/// Checks a message's attributes. Gives them sorted by name with numbers normalised, and the
/// digest of the values as they were sent if that is wanted.
pub(crate) fn check(
    sent: Vec<(Name, SentValue)>,
    wants_digest: bool,
) -> Result<(Vec<MessageAttribute>, Option<Digest>)> {
    let mut attributes = Vec::with_capacity(sent.len());
    for (name, value) in sent {
        check_name(&name)?;
        attributes.push(check_value(name, value)?);
    }
    attributes.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    if let Some(pair) = attributes.windows(2).find(|pair| pair[0].name == pair[1].name) {
        return Err(repeated_name(&pair[0].name));
    }
    let digest_as_sent = wants_digest.then(|| digest(&attributes)).flatten();
    attributes.iter_mut().try_for_each(normalise_number)?;
    Ok((attributes, digest_as_sent))
}

pub(crate) fn check_count(count: usize) -> Result<()> {
    if count > MAX_ATTRIBUTES {
        return Err(Error::invalid(format!(
            "Number of message attributes [{count}] exceeds the allowed maximum [{MAX_ATTRIBUTES}]."
        )));
    }
    Ok(())
}

pub(crate) fn repeated_name(name: &str) -> Error {
    Error::invalid(format!("Message (user) attribute name '{name}' already exists."))
}

/// Checks a message's system attributes. Gives the trace header with its digest, if it is there.
pub(crate) fn check_system(sent: Vec<(Name, SentValue)>) -> Result<Option<(Arc<str>, Digest)>> {
    let mut trace_header = None;
    for (name, value) in sent {
        if &*name != TRACE_HEADER {
            return Err(Error::invalid(format!(
                "Message system attribute name '{name}' is invalid."
            )));
        }
        let is_empty = value.size() == value.data_type.as_deref().map_or(0, str::len);
        if is_empty {
            return Err(Error::invalid(format!(
                "Message system attribute '{TRACE_HEADER}' must contain a non-empty value of type 'String'."
            )));
        }
        // SQS drops what is no trace header, and takes the message all the same.
        let attribute = check_value(name, value)?;
        if let Value::Text(text) = &attribute.value
            && attribute.data_type.starts_with("String")
            && is_trace_header(text)
        {
            trace_header = digest([&attribute]).map(|digest| (text.clone(), digest));
        }
    }
    Ok(trace_header)
}

/// X-Ray's header has a field such as `Root=1-5759e988-bd862e3fe1be46a994272793`.
fn is_trace_header(text: &str) -> bool {
    let is_hex =
        |part: &str, length| part.len() == length && part.bytes().all(|it| it.is_ascii_hexdigit());
    let mut ids =
        text.split(';').filter_map(|field| field.trim().strip_prefix("Root=1-")?.split_once('-'));
    ids.any(|(time, random)| is_hex(time, 8) && is_hex(random, 24))
}

fn check_name(name: &str) -> Result<()> {
    // Nearly every name is of this plainer kind, which breaks none of the rules below.
    if is_identifier(name) {
        return Ok(());
    }
    let refuse = |rule: &str| Err(Error::invalid(format!("Message (user) attribute name {rule}.")));
    let starts_with = |prefix: &str| {
        name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    };
    let is_legal = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');

    if name.is_empty() || name.chars().count() > MAX_NAME_CHARS {
        refuse("must be shorter than 256 bytes")
    } else if let Some(c) = name.chars().find(|&c| !is_legal(c)) {
        refuse(&format!(
            "contains invalid non-alphanumeric character '#x{:X}'. You can use only alphanumeric \
             characters, hyphens (-), underscores (_), or periods (.)",
            u32::from(c)
        ))
    } else if starts_with("AWS.") || starts_with("Amazon.") {
        Err(Error::invalid(
            "You can't use message attribute names beginning with 'AWS.' or 'Amazon'. \
             These strings are reserved for internal use.",
        ))
    } else if name.starts_with('.') {
        refuse("must not begin with character '.'")
    } else if name.ends_with('.') {
        refuse("must not end with character '.'")
    } else if name.contains("..") {
        refuse("must not have successive '.' characters")
    } else {
        Ok(())
    }
}

fn check_value(name: Name, sent: SentValue) -> Result<MessageAttribute> {
    let refuse =
        |rule: String| Error::invalid(format!("Message (user) attribute '{name}' {rule}."));
    if sent.string_list_values || sent.binary_list_values {
        return Err(Code::UnsupportedOperation
            .error("Message attribute list values in SendMessage operation are not supported."));
    }

    let data_type = sent.data_type.unwrap_or_default();
    if data_type.len() > MAX_TYPE_BYTES {
        return Err(Error::invalid(
            "Message (user) attribute type must be shorter than 256 bytes.",
        ));
    }
    let base = base_type(&data_type).ok_or_else(|| {
        Error::invalid(format!(
            "The type of message (user) attribute '{name}' is invalid. You must use only the \
             following supported type prefixes: Binary, Number, String."
        ))
    })?;
    let field = if base == "Binary" { "Binary" } else { "String" };
    let text = sent.string_value.filter(|text| text.len() > 0);
    let bytes = sent.binary_value.filter(|bytes| !bytes.is_empty());
    let value = match (field, text, bytes) {
        ("Binary", None, Some(bytes)) => Value::Binary(bytes),
        ("String", Some(text), None) => Value::Text(text.allowed().map_err(|code_point| {
            refuse(format!("contains the invalid binary character '#x{code_point:X}'"))
        })?),
        (_, None, None) => {
            return Err(refuse(format!("must contain a non-empty value of type '{data_type}'")));
        }
        _ => return Err(refuse(format!("with type '{base}' must use field '{field}'"))),
    };
    Ok(MessageAttribute { name, data_type, value })
}

/// The type without its custom label, if the whole is legal.
fn base_type(data_type: &str) -> Option<&'static str> {
    ["String", "Number", "Binary"].into_iter().find(|base| match data_type.strip_prefix(base) {
        Some("") => true,
        Some(label) => {
            label.len() > 1 && label.starts_with('.') && text::first_forbidden(label).is_none()
        }
        None => false,
    })
}

fn normalise_number(attribute: &mut MessageAttribute) -> Result<()> {
    let MessageAttribute { name, data_type, value: Value::Text(text) } = attribute else {
        return Ok(());
    };
    if data_type.starts_with("Number") {
        let rule =
            |rule| format!("Message (user) attribute '{name}' number value [{text}] {rule}.");
        let normal = number::normalise(text).map_err(|fault| match fault {
            NumberError::NotANumber => {
                format!("Can't cast the value of message (user) attribute '{name}' to a number.")
            }
            NumberError::TooPrecise => rule("must contain fewer than 38 precision digits"),
            NumberError::OutOfRange => rule("must be zero or from 10^-128 to 10^126 in magnitude"),
        });
        *text = normal.map_err(Error::invalid)?.into();
    }
    Ok(())
}

/// SQS's digest of attributes that are sorted by name. There is none of no attributes.
pub(crate) fn digest<'a>(sorted: impl IntoIterator<Item = &'a MessageAttribute>) -> Option<Digest> {
    fn add_with_length(md5: &mut Md5, bytes: &[u8]) {
        md5.update(u32::try_from(bytes.len()).unwrap_or(u32::MAX).to_be_bytes());
        md5.update(bytes);
    }

    let mut md5 = None;
    for attribute in sorted {
        let md5 = md5.get_or_insert_with(Md5::new);
        add_with_length(md5, attribute.name.as_bytes());
        add_with_length(md5, attribute.data_type.as_bytes());
        md5.update(if matches!(attribute.value, Value::Text(_)) { [1] } else { [2] });
        add_with_length(md5, attribute.value.as_bytes());
    }
    md5.map(|md5| md5.finalize().into())
}
