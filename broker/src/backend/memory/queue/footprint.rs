//! How much memory a queue takes: its text, plus allowances for structures and allocator headers
//! that err on the high side.

use super::event::Event;
use super::state::Queue;
use crate::model::definition::Definition;
use crate::model::message::Content;

const QUEUE: usize = 6000;
const TAG: usize = 160;
const MESSAGE: usize = 260;
const EXTRAS: usize = 200;
const ATTRIBUTE: usize = 150;
/// Each message of a group pays as if it were the group's only one.
const FIFO_GROUP: usize = 150;
const TENANT: usize = 420;
const DEDUPLICATION_ID: usize = 160;
const ATTEMPT: usize = 560;
const DISK_PAGE: usize = 4096;

impl Content {
    pub(crate) fn footprint(&self) -> usize {
        let Some(extras) = &self.extras else { return MESSAGE + self.body.len() };
        let attributes = (extras.attributes.iter())
            .map(|it| ATTRIBUTE + it.name.len() + it.data_type.len() + it.value.as_bytes().len());
        let texts = [&extras.trace_header, &extras.group, &extras.deduplication_id, &extras.sender];
        let group = match (&extras.group, &extras.deduplication_id) {
            (Some(_), Some(_)) => FIFO_GROUP,
            (Some(_), None) => TENANT,
            (None, _) => 0,
        };
        (MESSAGE + self.body.len() + EXTRAS + group)
            + attributes.sum::<usize>()
            + texts.into_iter().flatten().map(|text| text.len()).sum::<usize>()
    }
}

impl Definition {
    pub(crate) fn footprint(&self) -> usize {
        let tags = self.tags.iter().map(|(key, value)| TAG + key.len() + value.len());
        QUEUE + tags.sum::<usize>() + self.settings.text_bytes()
    }
}

impl Queue {
    /// What messages that left one by one have freed since the last call.
    pub(crate) fn take_freed(&mut self) -> usize {
        std::mem::take(&mut self.backlog.freed)
    }

    pub(crate) fn footprint(&self) -> usize {
        self.definition_footprint
            + self.backlog.footprint()
            + self.recent_sends.len() * DEDUPLICATION_ID
            + self.recent_attempts.len() * ATTEMPT
    }
}

impl Event {
    /// About how much the store writes for it. Even a small change rewrites a page.
    pub(crate) fn footprint(&self) -> usize {
        match self {
            Self::Stored(_, message) => message.content.footprint(),
            Self::Defined(definition) => definition.footprint(),
            _ => DISK_PAGE,
        }
    }
}
