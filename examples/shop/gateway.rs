//! HTTP in front, calls behind.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use metrics_exporter_prometheus::PrometheusHandle;
use serde::Serialize;
use sqs_rpc::{Call, CallError, RejectionCode, Typed};

use crate::api::{History, Item, Orders, Place};

pub(crate) fn router(orders: Typed<Orders>, metrics: PrometheusHandle) -> Router {
    Router::new()
        .route("/orders", get(history).post(place))
        .route("/metrics", get(async move || metrics.render()))
        .with_state(orders)
}

async fn place(
    orders: State<Typed<Orders>>,
    headers: HeaderMap,
    Json(item): Json<Item>,
) -> Response {
    respond(orders.call(Place(item)), &headers).await
}

async fn history(orders: State<Typed<Orders>>, headers: HeaderMap) -> Response {
    respond(orders.call(History), &headers).await
}

async fn respond<T, E>(call: Call<T, E>, headers: &HeaderMap) -> Response
where
    T: Serialize + 'static,
    E: Serialize + 'static,
{
    let token = headers.get("authorization").and_then(|token| token.to_str().ok());
    match call.metadata("authorization", token.unwrap_or_default()).await {
        Ok(response) => Json(response).into_response(),
        Err(CallError::Method(error)) => (StatusCode::CONFLICT, Json(error)).into_response(),
        Err(CallError::Failed(failure)) => match failure.rejection().map(|it| it.code()) {
            Some(RejectionCode::Unauthenticated) => StatusCode::UNAUTHORIZED,
            Some(RejectionCode::Overloaded) => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::BAD_GATEWAY,
        }
        .into_response(),
    }
}
