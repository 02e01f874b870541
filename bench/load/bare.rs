//! The least that an SQS broker on hyper can cost: it reads each request whole, and gives a canned
//! answer of the size of sqs-broker's.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use md5::{Digest, Md5};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::figures::body;

const ID: &str = "00000000-0000-4000-8000-000000000000";

#[derive(clap::Args)]
pub(crate) struct Args {
    port: u16,
    #[arg(long)]
    batch: usize,
    #[arg(long)]
    size: usize,
}

fn answers(&Args { batch, size, .. }: &Args) -> [(&'static str, Bytes); 6] {
    let body = body(0, size);
    let digest = const_hex::encode(Md5::digest(&body));
    let each = |entry: &dyn Fn(String) -> Value| {
        Value::from_iter((0..batch).map(|id| entry(id.to_string())))
    };
    let sent = each(&|id| json!({"Id": id, "MessageId": ID, "MD5OfMessageBody": digest}));
    let handle = "h".repeat(44);
    let message =
        json!({"MessageId": ID, "ReceiptHandle": handle, "MD5OfBody": digest, "Body": body});
    [
        ("SendMessage", json!({"MessageId": ID, "MD5OfMessageBody": digest})),
        ("SendMessageBatch", json!({"Successful": sent})),
        ("ReceiveMessage", json!({"Messages": each(&|_| message.clone())})),
        ("DeleteMessage", Value::Null),
        ("DeleteMessageBatch", json!({"Successful": each(&|id| json!({"Id": id}))})),
        ("CreateQueue", json!({"QueueUrl": "http://127.0.0.1:10000/000000000000/bench"})),
    ]
    .map(|(action, it)| (action, if it.is_null() { Bytes::new() } else { it.to_string().into() }))
}

pub(crate) async fn serve(args: Args) -> Result<Infallible> {
    let (listener, answers) =
        (TcpListener::bind(("127.0.0.1", args.port)).await?, Arc::new(answers(&args)));
    loop {
        let ((stream, _), answers) = (listener.accept().await?, answers.clone());
        stream.set_nodelay(true)?;
        let service = service_fn(move |request: Request<Incoming>| {
            let target = request.headers().get("x-amz-target").map_or(&[][..], |it| it.as_bytes());
            let answer = answers.iter().find(|(action, _)| target.ends_with(action.as_bytes()));
            let answer = answer.map(|(_, answer)| answer.clone()).unwrap_or_default();
            async move {
                request.into_body().collect().await?;
                let response = Response::builder()
                    .header("content-type", "application/x-amz-json-1.0")
                    .header("x-amzn-requestid", ID);
                anyhow::Ok(response.body(Full::new(answer))?)
            }
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
