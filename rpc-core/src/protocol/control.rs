//! What a caller tells a running handler, through its server's control queue.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How the names of control queues start.
pub const CONTROL_QUEUE_PREFIX: &str = "rpc-control-";
/// How often a run tells its caller that it lives, and where.
pub const NOTICE_INTERVAL: Duration = Duration::from_secs(10);

/// One message to a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Nobody wants the result.
    Cancel,
    /// The reader follows another run.
    Superseded,
    /// The reader has lost its run and has dropped this one's items, so it needs a new run.
    Restart,
    /// The reader is there, and has room for this much.
    Credit(Credit),
}

/// An amount of a stream, counted from its start. An item's bytes are those of its JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credit {
    #[serde(rename = "credit")]
    pub items: u64,
    pub bytes: u64,
}

impl Credit {
    /// What a stream starts with.
    pub const FIRST: Self = Self { items: 256, bytes: 4 << 20 };

    /// Counts one more item.
    pub fn add(&mut self, item: &str) {
        self.items += 1;
        self.bytes += item.len() as u64;
    }

    /// Whether another item may follow `used`.
    pub fn exceeds(self, used: Self) -> bool {
        used.items < self.items && used.bytes < self.bytes
    }

    /// The larger of each, since credit only grows.
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        Self { items: self.items.max(other.items), bytes: self.bytes.max(other.bytes) }
    }
}

impl Control {
    /// Reads a body. What it does not know is nothing.
    pub fn read(body: &str) -> Option<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Flags {
            cancel: bool,
            superseded: bool,
            restart: bool,
        }
        // An error would quote a long one, at up to six times its length.
        if body.len() > 4096 {
            return None;
        }
        match serde_json::from_str(body).ok()? {
            Flags { cancel: true, .. } => Some(Self::Cancel),
            Flags { superseded: true, .. } => Some(Self::Superseded),
            Flags { restart: true, .. } => Some(Self::Restart),
            _ => serde_json::from_str(body).ok().map(Self::Credit),
        }
    }

    /// The body that carries it.
    pub fn write(self) -> String {
        match self {
            Self::Cancel => r#"{"cancel":true}"#.to_owned(),
            Self::Superseded => r#"{"superseded":true}"#.to_owned(),
            Self::Restart => r#"{"restart":true}"#.to_owned(),
            Self::Credit(credit) => serde_json::to_string(&credit).expect("numbers are JSON"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_body_of_the_protocol_is_read_and_written() {
        for (body, control) in [
            (r#"{"cancel":true}"#, Control::Cancel),
            (r#"{"superseded":true}"#, Control::Superseded),
            (r#"{"restart":true}"#, Control::Restart),
            (r#"{"credit":7,"bytes":9}"#, Control::Credit(Credit { items: 7, bytes: 9 })),
        ] {
            assert_eq!((Control::read(body), &*control.write()), (Some(control), body));
        }
        assert_eq!(
            [r#"{"cancel":false}"#, r#"{"credit":-1,"bytes":1}"#, "7"].map(Control::read),
            [None; 3]
        );
    }
}
