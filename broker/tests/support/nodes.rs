//! The brokers that a test runs against: one in memory, or two on a database if there is a server.

mod database;

use sqs_broker::{Broker, BrokerBuilder};

use self::database::Database;

pub(crate) struct Nodes {
    pub(crate) brokers: Vec<Broker>,
    _database: Option<Database>,
}

impl Nodes {
    pub(crate) async fn start(builder: BrokerBuilder) -> Self {
        let Some(database) = Database::create().await else {
            return Self { brokers: vec![builder.build()], _database: None };
        };
        let url = &database.url;
        let (one, other) = tokio::join!(builder.clone().connect(url), builder.connect(url));
        Self { brokers: vec![one.unwrap(), other.unwrap()], _database: Some(database) }
    }
}
