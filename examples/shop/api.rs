//! What the gateway and the services agree on. In a real system this is a crate of its own.

use serde::{Deserialize, Serialize};
use sqs_rpc::{Contract, Method};

pub(crate) struct Orders;

impl Contract for Orders {
    type Methods = (Place, History);
}

pub(crate) struct Stock;

impl Contract for Stock {
    type Methods = (Reserve,);
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) sku: String,
    pub(crate) quantity: u32,
}

/// Gives the number of the customer's order.
#[derive(Serialize, Deserialize)]
pub(crate) struct Place(pub(crate) Item);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum PlaceError {
    OutOfStock { available: u32 },
    StockUnreachable,
}

impl Method for Place {
    const NAME: &'static str = "place";
    type Response = usize;
    type Error = PlaceError;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct History;

impl Method for History {
    const NAME: &'static str = "history";
    type Response = Vec<Item>;
    type Error = ();
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reserve(pub(crate) Item);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Shortage {
    pub(crate) available: u32,
}

impl Method for Reserve {
    const NAME: &'static str = "reserve";
    type Response = ();
    type Error = Shortage;
}
