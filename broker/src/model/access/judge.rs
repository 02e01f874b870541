//! Whether an identity may make a request.

use super::request::Request;
use super::statement::{Reach, Statement};
use crate::error::{Code, Error, Result};
use crate::model::action::ActionName;

/// A denial in either policy wins. Otherwise one of the two must allow the request, and across
/// accounts both.
pub(crate) fn judge(request: &Request<'_>) -> Result<()> {
    let &Request { principal, right, arn, queue_policy, .. } = request;
    let is_about = |it: &Statement| it.is_about(right, arn, &|key| request.values(key));
    let identity_says = |is_denial| {
        principal.identity.rules.0.iter().any(|it| it.is_denial == is_denial && is_about(it))
    };
    let queue_says = |is_denial| {
        let statements = queue_policy.into_iter().flat_map(|rules| &rules.0);
        let reach = |it: &Statement| it.reach(principal.who()).filter(|_| is_about(it));
        statements.filter(|it| it.is_denial == is_denial).filter_map(reach).max()
    };
    let is_foreign = request.owner() != principal.account;
    let lacking =
        |side| format!("because no {side}-based policy allows the {} action", right.as_right());

    let reason = if identity_says(true) {
        "with an explicit deny in an identity-based policy".to_owned()
    } else if queue_says(true).is_some() {
        "with an explicit deny in a resource-based policy".to_owned()
    } else if is_foreign && (right.is_for_owner_only() || queue_says(false).is_none()) {
        lacking("resource")
    } else if identity_says(false) || !is_foreign && queue_says(false) == Some(Reach::Itself) {
        return Ok(());
    } else {
        lacking("identity")
    };
    let (caller, right) = (&principal.caller_arn, right.as_right());
    let denial =
        format!("User: {caller} is not authorized to perform: {right} on resource: {arn} {reason}");
    tracing::debug!("{denial}");
    Err(match request.right {
        ActionName::GetQueueUrl => Error::missing_or_denied(),
        _ => Code::AccessDenied.error(denial),
    })
}
