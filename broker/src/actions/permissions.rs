//! `AddPermission` and `RemovePermission`, which edit the `Policy` attribute.

use serde::Deserialize;

use super::collections::{List, items, not_empty};
use super::context::{Action, Context};
use crate::error::{Error, Result, required};
use crate::model::account::is_account;
use crate::model::action::ActionName;
use crate::model::definition::Definition;
use crate::model::name::is_identifier;
use crate::model::policy::{Grant, Policy};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct AddPermission {
    queue_url: Option<String>,
    label: Option<String>,
    #[serde(rename = "AWSAccountIds")]
    accounts: Option<List<String>>,
    actions: Option<List<String>>,
}

impl Action for AddPermission {
    const NAME: ActionName = ActionName::AddPermission;
    type Output = ();

    async fn run(self, context: &Context<'_>) -> Result<()> {
        required(self.queue_url.as_ref(), "QueueUrl")?;
        let label = required(self.label, "Label")?;
        let accounts = not_empty(items(self.accounts), "AWSAccountIds")?;
        let actions = not_empty(items(self.actions), "Actions")?;
        let queue = context.queue(self.queue_url.as_deref(), Self::NAME).await?;

        if !is_identifier(&label) {
            let reason = "Can only include alphanumeric characters, hyphens, or underscores. \
                          1 to 80 in length.";
            return Err(Error::invalid_value("Label", label, reason));
        }
        if let Some(id) = accounts.iter().find(|id| !is_account(id)) {
            return Err(Error::invalid_value(
                "AWSAccountIds",
                id,
                "Must be a 12-digit account id.",
            ));
        }
        let grant = Grant { label: &label, accounts: &accounts, actions: &actions };
        let arn = context.node.account.arn(&queue.name);
        let edit = |definition: &mut Definition, now| {
            let policy = &mut definition.settings.policy;
            *policy = Some(Policy::with_grant(policy.as_ref(), &arn, &grant)?);
            definition.modified_at = now;
            Ok(())
        };
        context.backend().redefine(&queue, Box::new(edit)).await
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct RemovePermission {
    queue_url: Option<String>,
    label: Option<String>,
}

impl Action for RemovePermission {
    const NAME: ActionName = ActionName::RemovePermission;
    type Output = ();

    async fn run(self, context: &Context<'_>) -> Result<()> {
        required(self.queue_url.as_ref(), "QueueUrl")?;
        let label = required(self.label, "Label")?;
        let queue = context.queue(self.queue_url.as_deref(), Self::NAME).await?;
        let edit = |definition: &mut Definition, now| {
            let policy = &mut definition.settings.policy;
            *policy = Policy::without_label(policy.as_ref(), &label)?;
            definition.modified_at = now;
            Ok(())
        };
        context.backend().redefine(&queue, Box::new(edit)).await
    }
}
