//! What `docs/protocol.md` describes, as pure encoding and decoding.
//!
//! This module is outside the stable surface: any release may change it.

mod address;
mod attribute;
mod control;
pub(crate) mod heartbeat;
mod item_count;
mod later;
mod limits;
mod message;
mod options;
pub mod pack;
pub mod pointer;
mod record;
mod reply;
mod request;
mod result;
mod sender;

pub use self::address::{
    QueuePath, REPLY_QUEUE_PREFIX, address_to, is_fifo, is_queue_name, queue_name, split_address,
};
pub use self::attribute::{Attribute, data_type, is_pointer, stated_size};
pub use self::control::{CONTROL_QUEUE_PREFIX, Control, Credit, NOTICE_INTERVAL};
pub use self::item_count::may_have_more_items;
pub use self::later::{LATER, Later, MAX_DELAY, NO_ADDRESS, is_later, set_job_id};
pub(crate) use self::limits::ALWAYS_FITS_BYTES;
pub use self::limits::{
    CREATED_QUEUE_DELAY, MAX_BATCH_ENTRIES, MAX_INVISIBILITY, MAX_MESSAGE_BYTES, MAX_MESSAGE_DELAY,
    MAX_POLL_WAIT, MAX_RETENTION, NEW_QUEUE_DELAY, check_text, is_fifo_id, message_size,
    received_size, whole_seconds_in,
};
pub use self::message::{Attributes, OutgoingMessage, ReceivedMessage, Sender};
pub use self::options::{carry_receives, receives_in_all};
pub use self::pack::{PACK, Unpacked};
pub use self::pointer::PAYLOADS;
pub use self::record::{
    JobDetails, MAX_PROGRESS_BYTES, RECORDS, Record, RecordState, hash, hash_metadata, is_uuid,
    job_key, millis, record_key, split_job_id,
};
pub use self::reply::{Reply, Status};
pub use self::request::{
    IDEMPOTENCY_KEY, MAX_METADATA_ENTRIES, TIMEOUT_BYTES, accepts, read_metadata, read_timeout,
    with_timeout,
};
pub use self::result::{RESULT_RETENTION, RESULTS, completion_text, job_result_key};
pub use self::sender::{mark_copy, original_sender};
