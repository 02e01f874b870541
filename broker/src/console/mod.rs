//! What an operator sees: the web console and the metrics.

mod chosen;
mod metrics;
mod search;
mod take_out;
mod views;

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderName, LOCATION, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use self::take_out::{TakeOut, TakeOutMany};
use crate::actions::{self, Context, Input};
use crate::error::{Code, Error, Result};
use crate::model::action::ActionName;
use crate::node::Node;
use crate::wire::{header, response, set_header};

const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json";
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Nothing runs or loads but the console's own files, and no other page can frame it.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Marks a request that the page may give up on. It must not make the browser ask for a password,
/// since the prompt would vanish with the request.
const NO_PROMPT: HeaderName = HeaderName::from_static("x-no-prompt");

macro_rules! scripts {
    ($($name:literal),+) => { [$(($name, SCRIPT, include_str!(concat!("assets/", $name)))),+] };
}

const ASSETS: [&[(&str, &str, &str)]; 2] = [
    &[
        ("", HTML, include_str!("assets/index.html")),
        ("console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
        ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ],
    &scripts!(
        "actions.js",
        "api.js",
        "bulk.js",
        "chart.js",
        "dialog.js",
        "focus.js",
        "hold.js",
        "listing.js",
        "main.js",
        "message.js",
        "messages.js",
        "page.js",
        "queue.js",
        "queues.js",
        "send.js",
        "table.js",
        "text.js"
    ),
];

pub(crate) fn serves(path: &str, head: &Parts) -> bool {
    matches!(path, "/metrics" | "/console")
        || path.starts_with("/console/")
        || (path == "/" && head.uri.query().is_none() && wants_a_page(head))
}

fn wants_a_page(head: &Parts) -> bool {
    head.method == Method::GET && header(head, &ACCEPT).is_some_and(|it| it.contains("text/html"))
}

/// Whether a request may change anything, and so must not come from another site's page.
pub(crate) fn acts(head: &Parts) -> bool {
    head.method == Method::POST
}

/// Of a request that is no SQS action. Only a search makes one long.
const MAX_QUESTION_BYTES: usize = 64 << 10;

/// Answers a request whose `access` has been checked.
pub(crate) async fn answer(
    access: Result<()>,
    head: &Parts,
    body: &[u8],
    context: &Context<'_>,
) -> Response<Bytes> {
    let answered = async {
        access?;
        route(head, body, context).await
    };
    let mut response = answered.await.unwrap_or_else(|error| refuse(head, &error));
    set_header(&mut response, CONTENT_SECURITY_POLICY, CONTENT_POLICY);
    set_header(&mut response, X_CONTENT_TYPE_OPTIONS, "nosniff");
    set_header(&mut response, CACHE_CONTROL, "no-store");
    response
}

fn refuse(head: &Parts, error: &Error) -> Response<Bytes> {
    let mut refusal = if wants_a_page(head) {
        let reason = error.message().replace('&', "&amp;").replace('<', "&lt;");
        response(HTML, include_str!("assets/refusal.html").replace("REASON", &reason))
    } else {
        response(JSON, json!({"kind": error.code(), "message": error.message()}).to_string())
    };
    *refusal.status_mut() = error.status();
    if error.code == Code::InvalidClientTokenId && !head.headers.contains_key(NO_PROMPT) {
        *refusal.status_mut() = StatusCode::UNAUTHORIZED;
        set_header(&mut refusal, WWW_AUTHENTICATE, r#"Basic realm="sqs-broker", charset="UTF-8""#);
    }
    refusal
}

async fn route(head: &Parts, body: &[u8], context: &Context<'_>) -> Result<Response<Bytes>> {
    let path = context.node.local_path(head.uri.path());
    let not_found = || Code::ResourceNotFound.error("The console has no such page.");
    let parameters = || str::from_utf8(body).map_err(Error::malformed);

    if acts(head) {
        if let Some(action) = path.strip_prefix("/console/actions/") {
            let result: Vec<u8> =
                actions::perform(ActionName::parse(action)?, Input::Json(parameters()?), context)
                    .await?;
            return Ok(response(JSON, result));
        }
        if body.len() > MAX_QUESTION_BYTES {
            return Err(Error::malformed("That is too long to search for."));
        }
        let answer = match path {
            "/console/take-out" => json!(parse::<TakeOut>(body)?.run(context).await?),
            "/console/take-out-many" => json!(parse::<TakeOutMany>(body)?.run(context).await?),
            "/console/view" => {
                let (view, origin) = (parse::<views::View>(body)?, context.origin.to_owned());
                off_thread(context.node, async move |node| view.show(&node, &origin).await)
                    .await??
            }
            _ => return Err(not_found()),
        };
        return Ok(response(JSON, answer.to_string()));
    }
    match path {
        "/metrics" => {
            // A browser would download a file of the exact type, and not show it.
            let media_type = if wants_a_page(head) { PLAIN_TEXT } else { metrics::MEDIA_TYPE };
            Ok(response(media_type, off_thread(context.node, metrics::render).await??))
        }
        "/" | "/console" => {
            let location = match path {
                "/" => format!("{}/console/", context.node.path_prefix()),
                _ => "console/".to_owned(),
            };
            let mut redirect = Response::default();
            *redirect.status_mut() = StatusCode::TEMPORARY_REDIRECT;
            set_header(&mut redirect, LOCATION, location);
            Ok(redirect)
        }
        _ => (ASSETS
            .into_iter()
            .flatten()
            .find(|(name, ..)| path.strip_prefix("/console/") == Some(name)))
        .map(|&(_, media_type, text)| response(media_type, text))
        .ok_or_else(not_found),
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(Error::malformed)
}

/// A look at every queue can take long enough to hold up SQS requests on the same thread.
async fn off_thread<T: Send + 'static>(
    node: &Arc<Node>,
    look: impl AsyncFnOnce(Arc<Node>) -> T + Send + 'static,
) -> Result<T> {
    node.buffers.check_not_full()?;
    let (node, runtime) = (node.clone(), Handle::current());
    spawn_blocking(move || runtime.block_on(look(node))).await.map_err(Error::internal)
}
