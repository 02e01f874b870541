//! Which files an `include` means.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;

use crate::command::text::has_ending;

pub(super) const CLASSPATH: &str = "classpath:";

/// A name with none of these means each of them, and the last wins.
const ENDINGS: [&str; 3] = [".properties", ".json", ".conf"];

/// ElasticMQ's own files, which set nothing that the broker lacks.
pub(super) fn is_built_in(name: &str) -> bool {
    let name = name.strip_prefix(CLASSPATH).unwrap_or(name).trim_start_matches('/');
    ["application", "reference"].contains(&name.strip_suffix(".conf").unwrap_or(name))
}

/// The files that exist, with a relative name starting at `folder`.
pub(super) fn find(name: &str, folder: &Path) -> Result<Vec<PathBuf>> {
    if name.starts_with(CLASSPATH) {
        return Ok(Vec::new());
    }
    let is_url = name.starts_with("file:") || name.contains("://");
    let mut paths = if is_url {
        vec![path_of_url(name)?]
    } else if ENDINGS.iter().any(|ending| has_ending(Path::new(name), ending)) {
        vec![folder.join(name)]
    } else {
        ENDINGS.iter().map(|ending| folder.join(format!("{name}{ending}"))).collect()
    };
    // A file that is there and cannot be read must be an error, and not count as missing.
    paths.retain(|path| !matches!(path.try_exists(), Ok(false)));
    Ok(paths)
}

pub(in crate::command::elasticmq) fn path_of_url(url: &str) -> Result<PathBuf> {
    let path = url.strip_prefix("file:").context("only a file: URL can be read; mount the file")?;
    let path = path.strip_prefix("//localhost").or(path.strip_prefix("//")).unwrap_or(path);
    Ok(percent_decode_str(path).decode_utf8_lossy().into_owned().into())
}
