//! Running statements, and reading their rows.

use rusqlite::types::FromSql;
use rusqlite::{Connection, Params, Row};
use serde::de::DeserializeOwned;

use super::blob;
use super::error::Cause;

/// Gives the number of rows that changed.
pub(super) fn execute(
    db: &Connection,
    statement: &str,
    parameters: impl Params,
) -> Result<usize, Cause> {
    Ok(db.prepare_cached(statement)?.execute(parameters)?)
}

pub(super) fn value<T: FromSql>(
    db: &Connection,
    query: &str,
    parameters: impl Params,
) -> Result<T, Cause> {
    Ok(db.prepare_cached(query)?.query_row(parameters, |row| row.get(0))?)
}

pub(super) fn for_each_row(
    db: &Connection,
    query: &str,
    parameters: impl Params,
    mut visit: impl FnMut(&Row<'_>) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let mut statement = db.prepare_cached(query)?;
    let mut rows = statement.query(parameters)?;
    while let Some(row) = rows.next()? {
        visit(row)?;
    }
    Ok(())
}

pub(super) fn decode<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T, Cause> {
    blob::decode(row.get_ref(column)?.as_blob().unwrap_or_default())
}
