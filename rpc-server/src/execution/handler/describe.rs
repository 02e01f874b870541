//! The built-in method that lists a server's methods.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;

use serde_json::{Value, json};
use sqs_rpc_core::to_json;

use super::erase;
use super::router::{DESCRIBE, Route, RouteKind};

/// The schemas of those methods that have them, as objects.
pub(crate) type Schemas = BTreeMap<Arc<str>, Value>;

#[cfg(feature = "schemars")]
pub(crate) fn schemas_of<M>() -> Value
where
    M: sqs_rpc_core::Method<Response: schemars::JsonSchema, Error: schemars::JsonSchema>,
    M: schemars::JsonSchema,
{
    // What a type accepts can differ from what it writes.
    let settings = schemars::generate::SchemaSettings::draft2020_12;
    let read = || settings().for_deserialize().into_generator();
    let written = || settings().for_serialize().into_generator();
    json!({
        "request": read().into_root_schema_for::<M>(),
        "response": written().into_root_schema_for::<M::Response>(),
        "error": written().into_root_schema_for::<M::Error>(),
    })
}

/// The route that describes the others.
pub(crate) fn route(routes: &[Route], mut schemas: Schemas) -> Route {
    let mut names: Vec<&str> = routes.iter().map(|route| &*route.name).collect();
    names.retain(|name| !name.is_empty());
    names.sort_unstable();
    let describe = |name: &str| {
        let mut method = schemas.remove(name).unwrap_or_default();
        method["name"] = name.into();
        method
    };
    let methods: Vec<Value> = names.into_iter().map(describe).collect();
    let description =
        to_json(&json!({ "methods": methods })).expect("a value is always valid JSON");
    let handler = erase::raw(move |_, _| ready(Ok(description.clone())));
    Route { name: DESCRIBE.into(), kind: RouteKind::Plain, handler }
}
