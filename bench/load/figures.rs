//! What every workload sends, and what it reports.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::task::JoinSet;

#[derive(Serialize)]
pub(crate) struct Figures {
    /// Messages or calls.
    count: usize,
    per_second: f64,
    p50_us: u128,
    p99_us: u128,
    pub(crate) idle_requests: u64,
    /// Of this process.
    peak_bytes: u64,
}

/// Gathers the workers' timings, each of which stands for `weight` messages or calls.
pub(crate) async fn gather(
    mut workers: JoinSet<Result<Vec<Duration>>>,
    weight: usize,
) -> Result<Figures> {
    let (started, mut timings) = (Instant::now(), Vec::new());
    while let Some(worker) = workers.join_next().await {
        timings.extend(worker??);
    }
    let count = timings.len() * weight;
    let per_second = count as f64 / started.elapsed().as_secs_f64();
    timings.sort_unstable();
    let at = |percent| timings.get(timings.len() * percent / 100).map_or(0, Duration::as_micros);
    let peak_bytes = peak_bytes().context("the system does not tell the peak of memory")?;
    Ok(Figures { peak_bytes, count, per_second, p50_us: at(50), p99_us: at(99), idle_requests: 0 })
}

fn peak_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// A body of `size` bytes that tells its number.
pub(crate) fn body(number: u64, size: usize) -> String {
    let mut body = "x".repeat(size);
    body.replace_range(..16, &format!("{number:016}"));
    body
}
