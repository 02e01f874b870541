//! A database for one test, on the server that `SQS_BROKER_TEST_SERVER` names. If that role may not
//! create databases, `SQS_BROKER_TEST_ADMIN` names one that may. `tests/clients/run -m postgres` sets both.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The databases that tests are done with.
static UNUSED: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(crate) struct Database {
    name: String,
    pub(crate) url: String,
}

pub(crate) async fn connect(url: &str) -> tokio_postgres::Client {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

impl Database {
    /// None if there is no server.
    pub(crate) async fn create() -> Option<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let server = std::env::var("SQS_BROKER_TEST_SERVER").ok()?;
        let admin = std::env::var("SQS_BROKER_TEST_ADMIN").unwrap_or(server.clone());
        let admin = connect(&format!("{admin}/postgres")).await;
        let unused = std::mem::take(&mut *UNUSED.lock().unwrap());
        for name in unused {
            // An ordinary role cannot end an autovacuum that is at work there.
            let _left = admin.batch_execute(&format!("DROP DATABASE {name} WITH (FORCE)")).await;
        }
        let name = format!("test_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        admin.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
        Some(Self { url: format!("{server}/{name}"), name })
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        UNUSED.lock().unwrap().push(std::mem::take(&mut self.name));
    }
}
