//! A whole system: an axum gateway calls `orders`, which calls `stock`. Ctrl-C stops it gracefully.
//!
//! ```sh
//! cargo run --example shop
//! curl -H 'authorization: Bearer ada' --json '{"sku":"tea","quantity":2}' 127.0.0.1:3000/orders
//! curl 127.0.0.1:3000/metrics
//! ```
//!
//! The three share a process and an embedded broker. Give each an `SqsTransport` to part them.

mod api;
mod gateway;
mod services;

use std::error::Error;
use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use sqs_rpc::{Client, Retry, ServerBuilder, Transport};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let listener = TcpListener::bind("127.0.0.1:3000").await?;
    println!("listening on http://{}", listener.local_addr()?);
    let ctrl_c = async { drop(tokio::signal::ctrl_c().await) };
    run(sqs_rpc::broker::Broker::new().transport(), listener, ctrl_c).await
}

async fn run(
    sqs: impl Transport + Clone,
    listener: TcpListener,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> Result<(), Box<dyn Error>> {
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let client = Client::builder(sqs.clone()).retry(Retry::default()).connect().await?;

    // On SQS, shutdown waits for the open polls.
    let build =
        |server: ServerBuilder| server.create_queue().poll_wait(Duration::from_secs(2)).build();
    let stock = build(services::stock(sqs.clone())).await?;
    let orders = build(services::orders(sqs, client.service("stock").await?.typed())).await?;
    let gateway = gateway::router(client.service("orders").await?.typed(), metrics);

    let ((stop_stock, stock_stops), (stop_orders, orders_stop)) =
        (oneshot::channel::<()>(), oneshot::channel::<()>());
    let (stock, orders) =
        (tokio::spawn(stock.run(stock_stops)), tokio::spawn(orders.run(orders_stop)));
    axum::serve(listener, gateway).with_graceful_shutdown(shutdown).await?;

    // From the front to the back, so that whatever is under way can still call what it needs.
    drop(stop_orders);
    orders.await??;
    drop(stop_stock);
    stock.await??;
    Ok(client.close().await?)
}

#[cfg(test)]
mod tests {
    use sqs_rpc::broker::{Broker, Faults};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn orders_are_taken_checked_counted_and_finished_at_shutdown() {
        let (broker, listener) = (Broker::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let address = listener.local_addr().unwrap();
        let http = async |line: &str, who: &str, body: &str| {
            let request = format!(
                "{line} HTTP/1.0\r\nauthorization: Bearer {who}\r\ncontent-type: application/json\r\n\
                 content-length: {}\r\n\r\n{body}",
                body.len()
            );
            let (mut socket, mut response) =
                (TcpStream::connect(address).await.unwrap(), String::new());
            socket.write_all(request.as_bytes()).await.unwrap();
            socket.read_to_string(&mut response).await.unwrap();
            let (head, body) = response.split_once("\r\n\r\n").unwrap();
            format!("{} {body}", head.split(' ').nth(1).unwrap())
        };
        let kettles = r#"{"sku":"kettle","quantity":2}"#;
        let (stop, stopped) = oneshot::channel::<()>();

        let customers = async {
            assert_eq!(http("POST /orders", "eve", kettles).await, "401 ");
            assert_eq!(http("POST /orders", "ada", kettles).await, "200 1");
            assert_eq!(
                http("POST /orders", "bo", kettles).await,
                r#"409 {"OutOfStock":{"available":1}}"#
            );
            assert_eq!(http("GET /orders", "ada", "").await, format!("200 [{kettles}]"));
            assert_eq!(http("GET /orders", "bo", "").await, "200 []");
            let has = async |parts: &[&str]| {
                let metrics = http("GET /metrics", "", "").await;
                metrics.lines().any(|line| parts.iter().all(|part| line.contains(part)))
            };
            let runs = "rpc_server_call_duration_count";
            assert!(has(&[runs, r#"name="orders""#, r#"code="unauthenticated""#, "} 1"]).await);
            assert!(has(&[runs, r#"method="reserve""#, r#"code="ok""#, "} 1"]).await);

            let slow = Duration::from_millis(50);
            broker.set_faults(Faults::new().latency(slow..=slow));
            let stop_meanwhile = async {
                while !has(&["sqs_rpc_client_active_requests", r#"name="orders""#, "} 1"]).await {}
                drop(stop);
            };
            let last = http("POST /orders", "ada", r#"{"sku":"tea","quantity":1}"#);
            assert_eq!(tokio::join!(last, stop_meanwhile).0, "200 2");
        };
        let system = run(broker.transport(), listener, async { drop(stopped.await) });
        let both = async { tokio::join!(system, customers).0 };
        tokio::time::timeout(Duration::from_secs(60), both).await.unwrap().unwrap();
        assert!(broker.transport().list_queues("rpc-reply-", None).await.unwrap().urls.is_empty());
    }
}
