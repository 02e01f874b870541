//! The two services, and the one layer that checks tokens for both.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use sqs_rpc::{
    CallError, Context, Limits, Next, Rejection, Request, Response, Server, ServerBuilder,
    Transport, Typed, from_fn,
};

use crate::api::{History, Item, Orders, Place, PlaceError, Reserve, Shortage, Stock};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Customer(&'static str);

async fn authenticate(mut request: Request, next: Next) -> Result<Response, Rejection> {
    let customer = match request.metadata().get("authorization").map(String::as_str) {
        Some("Bearer ada") => Customer("Ada"),
        Some("Bearer bo") => Customer("Bo"),
        _ => return Err(Rejection::unauthenticated("the token is missing or wrong")),
    };
    request.set_caller(customer.0);
    request.extensions_mut().insert(customer);
    next.run(request).await
}

pub(crate) fn stock(sqs: impl Transport) -> ServerBuilder {
    let shelves = Mutex::new(HashMap::from([("tea".to_owned(), 200), ("kettle".to_owned(), 3)]));
    let reserve = move |Reserve(Item { sku, quantity }), _| {
        std::future::ready(match shelves.lock().get_mut(&sku) {
            Some(available) if *available >= quantity => {
                *available -= quantity;
                Ok(())
            }
            available => Err(Shortage { available: available.map_or(0, |it| *it) }),
        })
    };
    Server::builder(sqs, "stock").implements::<Stock>().layer(from_fn(authenticate)).route(reserve)
}

pub(crate) fn orders(sqs: impl Transport, stock: Typed<Stock>) -> ServerBuilder {
    let book = Arc::new(OrderBook { stock, placed: Mutex::default() });
    let reader = book.clone();
    Server::builder(sqs, "orders")
        .implements::<Orders>()
        .layer(from_fn(authenticate))
        .route_with(
            move |order, context| book.clone().place(order, context),
            Limits::concurrency(8),
        )
        .route(move |History, context| reader.clone().history(context))
        .describe()
}

struct OrderBook {
    stock: Typed<Stock>,
    placed: Mutex<HashMap<Customer, Vec<Item>>>,
}

impl OrderBook {
    async fn place(
        self: Arc<Self>,
        Place(item): Place,
        context: Context,
    ) -> Result<usize, PlaceError> {
        let token = context.metadata().get("authorization").cloned().unwrap_or_default();
        let reserve = self.stock.call(Reserve(item.clone())).metadata("authorization", token);
        reserve.within(&context).await.map_err(|error| match error {
            CallError::Method(Shortage { available }) => PlaceError::OutOfStock { available },
            CallError::Failed(_) => PlaceError::StockUnreachable,
        })?;
        let mut placed = self.placed.lock();
        let own = placed.entry(customer(&context).clone()).or_default();
        own.push(item);
        Ok(own.len())
    }

    async fn history(self: Arc<Self>, context: Context) -> Result<Vec<Item>, ()> {
        Ok(self.placed.lock().get(customer(&context)).cloned().unwrap_or_default())
    }
}

fn customer(context: &Context) -> &Customer {
    context.extension().expect("the layer has added it")
}

#[cfg(test)]
mod tests {
    use sqs_rpc::{Execution, Failure, FailureKind, Service};

    use super::*;

    /// A handler alone: no server, client or broker.
    #[tokio::test]
    async fn no_order_is_placed_while_stock_is_unreachable() {
        let timed_out = || Failure::new(FailureKind::TimedOut, Execution::MayHaveRun, "timed out");
        let stock =
            Service::fake().route(move |_: Reserve, _| async move { Err(timed_out().into()) });
        let book = Arc::new(OrderBook { stock: stock.build().typed(), placed: Mutex::default() });

        let order = Place(Item { sku: "tea".into(), quantity: 1 });
        let placed =
            book.clone().place(order, Context::for_test().with_extension(Customer("Ada"))).await;
        assert!(
            matches!(placed, Err(PlaceError::StockUnreachable)) && book.placed.lock().is_empty()
        );
    }
}
