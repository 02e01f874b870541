//! What the process needs of the system: open files and signals.

use std::num::NonZeroUsize;

use anyhow::Result;

use super::options::Options;

/// For the runtime, the log, the data folder and the least number of refusals, with some to spare.
const OTHER_FILES: usize = 48;

/// Raises the limit on open files as far as it goes, and lowers `max-connections` to what fits.
/// Gives what the user should hear of that.
pub(crate) fn fit_connections(options: &mut Options) -> Option<String> {
    // Each parked poll holds a connection, and the usual soft limit is only 1,024.
    let files = match rlimit::increase_nofile_limit(u64::MAX) {
        Ok(files) => files,
        Err(error) => return Some(format!("cannot raise the limit on open files: {error}")),
    };
    let wanted = options.max_connections.map_or(20_000, usize::from);
    let pooled = options.max_database_connections.map_or(10, usize::from);
    let others = OTHER_FILES + if options.database_url.is_some() { pooled } else { 0 };
    let left = usize::try_from(files).unwrap_or(usize::MAX).saturating_sub(others);
    // Connections that are being refused are open too.
    let fitting = NonZeroUsize::new(left - (left / 9).min(128)).unwrap_or(NonZeroUsize::MIN);
    (fitting.get() < wanted).then(|| {
        options.max_connections = Some(fitting);
        format!(
            "max-connections is {fitting} and not {wanted}, because the system allows only {files} \
             open files; raise its hard limit (ulimit -Hn) for more"
        )
    })
}

/// Makes a write past the limit on a file's size fail with its cause, and not end the process.
#[cfg(unix)]
pub(crate) fn survive_large_files() -> Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    Ok(signal(SignalKind::from_raw(libc::SIGXFSZ)).map(drop)?)
}

#[cfg(not(unix))]
pub(crate) fn survive_large_files() -> Result<()> {
    Ok(())
}

/// Listens from now on, so that a signal sent just after start-up is not missed.
#[cfg(unix)]
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            biased;
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
