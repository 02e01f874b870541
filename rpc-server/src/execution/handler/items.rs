//! Where a streaming handler sends its items.

use std::marker::PhantomData;
use std::sync::Arc;

use derive_where::derive_where;
use sqs_rpc_core::protocol::Status;
use sqs_rpc_core::{StreamingMethod, to_json};
use tokio::task::coop::consume_budget;

use super::context::Context;
use crate::delivery::{Answer, MAX_ITEM_BYTES, Run};

/// Takes the items of a [streaming route](crate::ServerBuilder::route_stream). Cheap to clone.
///
/// If the request is a job, they are its progress, of which only the last is kept.
#[derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("Items")]
pub struct Items<M> {
    run: Arc<Run>,
    method: PhantomData<fn(M)>,
}

impl<M: StreamingMethod> Items<M> {
    /// Fails unless the request's items have somewhere to go.
    pub(crate) fn of(context: &Context) -> Result<Self, &'static str> {
        let items =
            context.takes_items().then(|| Self { run: context.run.clone(), method: PhantomData });
        items.ok_or("is a stream; ask for it as one, or start it as a job")
    }

    /// Sends an item, and waits if the reader is far behind. Gives false once nobody reads.
    ///
    /// An item that has no JSON form, or is over 1,020 KiB, ends the stream with a failure.
    ///
    /// # Cancel safety
    /// Dropping the future sends nothing.
    pub async fn send(&self, item: M::Item) -> bool {
        // Nothing else need make a job's handler yield.
        consume_budget().await;
        let json = to_json(&item);
        self.run.overrule(match json {
            Ok(json) if json.len() <= MAX_ITEM_BYTES => {
                let is_taken = self.run.items.push(json).await;
                if !is_taken {
                    self.run.heeds_stop.set(true);
                }
                return is_taken;
            }
            Ok(json) => {
                let size = json.len();
                Answer::failure(Status::TooLarge, format!("an item is {size} bytes, over the limit of {MAX_ITEM_BYTES}; send it in parts"))
            }
            Err(error) => Answer::internal("an item has no JSON form, as with NaN or infinity", error.to_string()),
        });
        false
    }
}
