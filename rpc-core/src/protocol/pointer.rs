//! What a message carries in place of a body that is in the store.
//!
//! The form is that of AWS's extended clients for Java and Python.

use serde::{Deserialize, Serialize};

use super::attribute::Attribute;
use super::message::OutgoingMessage;
use super::record::{RECORDS, hash};
use crate::contract::to_json;

/// How the keys of our own payloads start.
pub const PAYLOADS: &str = "payloads/";
const CLASS: &str = "software.amazon.payloadoffloading.PayloadS3Pointer";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pointer {
    s3_bucket_name: String,
    s3_key: String,
}

/// Puts a pointer to `key` in place of the body of `message`.
pub(crate) fn write(message: &mut OutgoingMessage, (bucket, prefix): (&str, &str), key: &str) {
    let pointer = Pointer { s3_bucket_name: bucket.to_owned(), s3_key: format!("{prefix}{key}") };
    Attribute::PayloadSize.set(message, message.body.len().to_string());
    message.body = to_json(&(CLASS, pointer)).expect("strings are JSON").into();
}

/// Where the payloads of a queue lie. Its URL's host plays no part, as that differs between peers.
pub(crate) fn folder_of(queue: &str) -> String {
    let mut parts = queue.rsplit('/');
    let (name, account) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    format!("{PAYLOADS}{}/", hash(&[account, name]))
}

/// The key that `pointer` names in the store at this bucket and prefix.
pub(crate) fn key_in(
    pointer: &str,
    (bucket, prefix): (&str, &str),
) -> Result<String, &'static str> {
    // S3's keys have at most 1,024 bytes. An error would quote a longer text, and multiply it.
    let read = (pointer.len() <= 8192).then(|| serde_json::from_str(pointer).ok());
    let (_class, pointer): (String, Pointer) = read.flatten().ok_or("has a malformed pointer")?;
    let key = pointer.s3_key.strip_prefix(prefix).filter(|_| pointer.s3_bucket_name == bucket);
    let key = key.ok_or("is in another store; give both sides the same")?;
    // Some file systems ignore case.
    if !is_key(key) || key.to_ascii_lowercase().starts_with(RECORDS) {
        return Err("has a key that no pointer may name");
    }
    Ok(key.to_owned())
}

/// Whether `key` has the form that a store allows, and so cannot leave a folder.
pub(crate) fn is_key(key: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let is_segment = |it: &str| {
        (1..=200).contains(&it.len())
            && !it.starts_with('.')
            && !it.ends_with('.')
            && it.bytes().all(is_allowed)
    };
    key.len() <= 1024 && key.split('/').all(is_segment)
}
