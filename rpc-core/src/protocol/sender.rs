//! Who sent a request, also once a server has copied it.
//!
//! SQS shows the server as the sender of a copy. So a copy has the field `sender` in its `Options`, with
//! the sender of its original. Anyone can write that field, so only a server's own is believed.

use super::attribute::Attribute;
use super::message::{Attributes, OutgoingMessage, ReceivedMessage, Sender};
use super::options::{edit_options, fields_of, set_option};

/// The longest sender, a role's id and a session's name, with the JSON around it.
const SENDER_BYTES: usize = 100;

/// Who sent the request that `message` is, or is a copy of. `is_own` knows the servers of its queue.
pub fn original_sender(
    message: &ReceivedMessage,
    is_own: impl FnOnce(&Sender) -> bool,
) -> Option<Sender> {
    let shown = message.sender.as_ref()?;
    let Some(options) = Attribute::Options.get(message) else { return Some(shown.clone()) };
    // Options that cannot be read cannot be marked, so they count as marked.
    match fields_of(options).ok()?.get("sender") {
        None => Some(shown.clone()),
        Some(claim) if is_own(shown) => {
            serde_json::from_str::<String>(claim.get()).ok().map(Sender::new)
        }
        Some(_) => None,
    }
}

/// Marks `copy` as one, whose original came from `sender`.
///
/// It must be the last edit: any other would drop options that the mark has made too many.
pub fn mark_copy(copy: &mut OutgoingMessage, sender: Option<&Sender>) {
    edit_options(&mut copy.attributes, |fields| drop(fields.remove("room")));
    set_option(&mut copy.attributes, "sender", sender.map(Sender::to_string));
}

/// For a request that must be copied, so that its queue takes the copy if it takes the request.
pub(super) fn keep_room_for_sender(attributes: &mut Attributes) {
    set_option(attributes, "room", " ".repeat(SENDER_BYTES));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::message_size;

    fn seen(shown: &str, attributes: Attributes) -> Option<Sender> {
        let sender = Some(Sender::new(shown));
        let message = ReceivedMessage { sender, attributes, ..ReceivedMessage::default() };
        original_sender(&message, |it| it.principal() == "SERVER")
    }

    #[test]
    fn no_options_make_a_request_or_its_copy_show_another_sender() {
        let crowded = |fields| {
            let others = String::from_iter((1..fields).map(|n| format!(r#""{n}":1,"#)));
            format!(r#"{{{others}"sender":"VICTIM"}}"#)
        };
        for (options, has_sender) in [
            ("{}", true),
            (r#"{"Sender":"VICTIM","x":{"sender":"VICTIM"}}"#, true),
            (r#"{"sender":"VICTIM"}"#, false),
            (r#"{"\u0073ender":"VICTIM"}"#, false),
            (r#"{"sender":"VICTIM","sender":null,"sender":"VICTIM"}"#, false),
            (r#"{"sender":"VICTIM""#, false),
            (r#"["VICTIM"]"#, false),
            ("another program's", false),
            ("\u{feff}{\"sender\":\"VICTIM\"}", false),
            (&crowded(100), false),
            (&crowded(101), false),
        ] {
            let mut copy = OutgoingMessage::new("1");
            Attribute::Options.set(&mut copy, options);
            let direct = seen("CALLER:pod", copy.attributes.clone());
            assert_eq!(direct, has_sender.then(|| Sender::new("CALLER:pod")), "{options}");
            mark_copy(&mut copy, direct.as_ref());
            assert_eq!(seen("SERVER:pod", copy.attributes.clone()), direct, "{options}");
            assert_eq!(seen("OTHER:pod", copy.attributes), None, "{options}");
        }
    }

    #[test]
    fn the_room_that_is_kept_holds_the_longest_sender() {
        let mut message = OutgoingMessage::new("1");
        keep_room_for_sender(&mut message.attributes);
        let (before, longest) = (message_size(&message), format!("{:A<21}:{:s<64}", "AROA", ""));
        mark_copy(&mut message, Some(&Sender::new(longest)));
        assert!(message_size(&message) <= before);
    }
}
