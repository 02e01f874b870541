//! The `sqs-broker` binary: the command, on an allocator that gives memory back.

use std::ffi::c_long;
use std::process::ExitCode;
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PURGE_DELAY_MS: c_long = 10;
const GIVE_BACK_PERIOD: Duration = Duration::from_secs(2);

fn main() -> std::io::Result<ExitCode> {
    std::thread::Builder::new().name("sqs-memory".to_owned()).spawn(give_back_memory)?;
    Ok(sqs_broker::command::main(&Vec::from_iter(std::env::args_os())).into())
}

/// Returns freed memory to the system. By itself the allocator does so only while it is busy.
/// That can take tens of milliseconds, so this has a thread of its own.
fn give_back_memory() {
    // Pages that wait to be returned count as resident, and do not serve blocks of every size.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    loop {
        std::thread::sleep(GIVE_BACK_PERIOD);
        mimalloc::collect(false);
    }
}
