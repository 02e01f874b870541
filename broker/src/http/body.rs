//! Bodies on their way in and out, within the limits on size, memory and time.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use crate::error::{Code, Error, Result};
use crate::node::Node;

/// Bodies up to this size are not counted, so that stalled uploads cannot shut out a delete. The
/// limit on connections bounds them.
const UNCOUNTED_BYTES: usize = 16 << 10;

/// Bytes that count against the buffer limit until they are dropped.
struct Counted<B> {
    bytes: B,
    count: usize,
    node: Arc<Node>,
}

impl<B> Counted<B> {
    fn new(bytes: B, node: &Arc<Node>) -> Self {
        Self { bytes, count: 0, node: node.clone() }
    }

    fn recount(&mut self, count: usize) {
        self.node.buffers.resize(std::mem::replace(&mut self.count, count), count);
    }
}

impl<B> Drop for Counted<B> {
    fn drop(&mut self) {
        self.recount(0);
    }
}

impl<B: AsRef<[u8]>> AsRef<[u8]> for Counted<B> {
    fn as_ref(&self) -> &[u8] {
        self.bytes.as_ref()
    }
}

pub(super) async fn read(body: Incoming, node: &Arc<Node>) -> Result<Bytes> {
    let timeout = node.limits.request_timeout;
    tokio::time::timeout(timeout, read_frames(body, node)).await.unwrap_or_else(|_| {
        Err(Code::RequestTimeout
            .error(format!("The request did not arrive in time (request-timeout = {timeout:?}).")))
    })
}

async fn read_frames(mut body: Incoming, node: &Arc<Node>) -> Result<Bytes> {
    let limit = node.limits.max_request_bytes;
    let too_large = || {
        let error =
            Error::too_large(&format!("The request is too large (max-request-bytes = {limit})."));
        if node.faults.hides_hints() { error.without_hint() } else { error }
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let declared = body.size_hint().exact().and_then(|size| usize::try_from(size).ok());
    let mut gathered = Counted::new(Vec::new(), node);
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(Error::malformed)?.into_data() else { continue };
        let size = gathered.bytes.len() + data.len();
        if size > limit {
            return Err(too_large());
        }
        if size > UNCOUNTED_BYTES {
            node.buffers.check_room(size - gathered.count)?;
            gathered.recount(size);
        } else if gathered.bytes.is_empty() && body.is_end_stream() {
            return Ok(data);
        }
        if size > gathered.bytes.capacity()
            && let Some(declared) = declared
        {
            // Few steps leave little behind, and a length that is only declared costs nothing.
            gathered.bytes.reserve_exact(declared.min(8 * size).max(size) - gathered.bytes.len());
        }
        gathered.bytes.extend_from_slice(&data);
    }
    Ok(Bytes::from_owner(gathered))
}

/// Counts a response until its client has read it.
pub(super) fn count_until_sent(response: Bytes, node: &Arc<Node>) -> Bytes {
    if response.len() <= UNCOUNTED_BYTES {
        return response;
    }
    let mut counted = Counted::new(response, node);
    counted.recount(counted.bytes.len());
    Bytes::from_owner(counted)
}
