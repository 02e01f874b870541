//! From a file's bytes to its text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

pub(crate) fn read(path: &Path, max_mib: usize) -> Result<String> {
    let max_bytes = max_mib << 20;
    let mut bytes = Vec::new();
    // A pipe or a device does not tell its length.
    File::open(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= max_bytes, "the file is over {max_mib} MiB");
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed && !text.contains('\0'), "this is not UTF-8 text; save the file as UTF-8");
    Ok(text.into_owned())
}

/// In either case, since Windows and macOS do not tell them apart.
pub(crate) fn has_ending(path: &Path, ending: &str) -> bool {
    path.to_string_lossy().to_ascii_lowercase().ends_with(ending)
}
