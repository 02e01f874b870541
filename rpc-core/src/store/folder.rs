//! A store in a folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::interface::{Condition, Entry, Object, Store, StoreError, Version};
use crate::protocol::pointer;

/// A store for the processes of one machine, or of a file system with working locks. It needs no
/// set-up: the folder is made at the first write.
///
/// An object is a file, and is on disk when its write returns.
#[derive(Clone, Debug)]
pub struct FolderStore {
    root: PathBuf,
}

impl FolderStore {
    /// The store in `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { root: folder.into() }
    }

    async fn on_file<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        if !pointer::is_key(key) {
            return Err(StoreError::refused(format_args!("{key:?} is not a key of a store")));
        }
        blocking(self.root.join(key), work).await
    }
}

#[async_trait]
impl Store for FolderStore {
    /// Not its path, which can differ between the processes that share it.
    fn location(&self) -> (&str, &str) {
        ("folder", "")
    }

    async fn get(&self, key: &str, limit: usize) -> Result<Option<Object>, StoreError> {
        let bytes = self.on_file(key, move |path| read(path, limit)).await?.map(Arc::<[u8]>::from);
        Ok(bytes.map(|bytes| Object::new(bytes.clone(), Version::new(bytes))))
    }

    async fn put(
        &self,
        key: &str,
        bytes: Arc<[u8]>,
        condition: Condition,
    ) -> Result<bool, StoreError> {
        self.on_file(key, move |path| {
            fs::create_dir_all(folder_of(path))?;
            // Readers take no lock, so they must never meet half a file.
            let draft = path.with_file_name(format!("{}.draft", Uuid::new_v4()));
            let placed = write(&draft, &bytes).and_then(|()| place(&draft, path, &condition));
            if !matches!(placed, Ok(true)) {
                let _left_for_a_sweep = fs::remove_file(&draft);
            }
            placed
        })
        .await
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), StoreError> {
        let (version, is_nested) = (version.cloned(), key.matches('/').count() > 1);
        self.on_file(key, move |path| {
            let remove = || {
                let _lock = version.is_some().then(|| lock(path)).transpose()?;
                match &version {
                    Some(version) if !has(path, version)? => Ok(()),
                    _ => fs::remove_file(path),
                }
            };
            unless_missing(remove())?;
            // Each reply queue gets a folder, so empty ones must go. A write that this foils is retried.
            if is_nested {
                let _unless_in_use = fs::remove_dir(folder_of(path));
            }
            Ok(())
        })
        .await
    }

    async fn list(&self, after: &str) -> Result<Vec<Entry>, StoreError> {
        let after = after.to_owned();
        blocking(self.root.clone(), move |root| {
            let mut entries = Vec::new();
            walk(root, "", &mut entries)?;
            entries.retain(|entry| entry.key > after);
            entries.sort_unstable_by(|a, b| a.key.cmp(&b.key));
            Ok(entries)
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, StoreError> {
    let work = move || {
        work(&path).map_err(|error| {
            let message = format!("{}: {error}", path.display());
            match error.kind() {
                ErrorKind::PermissionDenied
                | ErrorKind::ReadOnlyFilesystem
                | ErrorKind::NotADirectory => StoreError::refused(message),
                _ => StoreError::transient(message),
            }
        })
    };
    spawn_blocking(work).await.map_err(StoreError::transient)?
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn read(path: &Path, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let Some(file) = unless_missing(File::open(path))? else { return Ok(None) };
    if !file.metadata()?.is_file() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    file.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

fn has(path: &Path, version: &Version) -> io::Result<bool> {
    let expected = version.as_bytes();
    Ok(read(path, expected.len() + 1)?.as_deref() == Some(expected))
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}

/// Keeps other conditional writes out of the folder of `path`, until it is dropped or we die.
fn lock(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).create(true).open(path.with_file_name(".lock"))?;
    file.lock()?;
    Ok(file)
}

/// Gives `draft` the name `path`, if `condition` holds.
fn place(draft: &Path, path: &Path, condition: &Condition) -> io::Result<bool> {
    let (lock, holds) = match condition {
        Condition::Always => (None, true),
        Condition::Absent => (Some(lock(path)?), !path.try_exists()?),
        Condition::Unchanged(version) => (Some(lock(path)?), has(path, version)?),
    };
    if holds {
        fs::rename(draft, path)?;
        drop(lock);
        #[cfg(unix)]
        File::open(folder_of(path))?.sync_all()?;
    }
    Ok(holds)
}

fn walk(folder: &Path, prefix: &str, entries: &mut Vec<Entry>) -> io::Result<()> {
    for found in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        let found = found?;
        let key = format!("{prefix}{}", found.file_name().display());
        match unless_missing(found.metadata())?.filter(|_| pointer::is_key(&key)) {
            Some(it) if it.is_dir() => walk(&found.path(), &format!("{key}/"), entries)?,
            Some(it) => entries.push(Entry::new(key, it.modified()?)),
            None => {}
        }
    }
    Ok(())
}
