//! The attributes of a queue that its owner can write.

use std::ops::RangeInclusive;

use crate::error::{Code, Error, Result};
use crate::model::account::Account;
use crate::model::name::QueueName;
use crate::model::policy::Policy;
use crate::model::quota::{
    MAX_DELAY_SECONDS, MAX_MESSAGE_BYTES, MAX_VISIBILITY_SECONDS, MAX_WAIT_SECONDS,
};
use crate::model::redrive::{AllowPolicy, RedrivePolicy};

/// The longest key id that KMS itself takes.
const MAX_KMS_KEY_BYTES: usize = 2048;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) delay_seconds: u32,
    pub(crate) max_message_bytes: u32,
    pub(crate) retention_seconds: u32,
    pub(crate) wait_seconds: u32,
    pub(crate) visibility_seconds: u32,
    pub(crate) managed_sse: bool,
    pub(crate) kms_key: Option<String>,
    pub(crate) kms_reuse_seconds: u32,
    pub(crate) policy: Option<Policy>,
    pub(crate) redrive: Option<RedrivePolicy>,
    pub(crate) redrive_allow: Option<AllowPolicy>,
    pub(crate) content_based_deduplication: bool,
    pub(crate) deduplicates_by_group: bool,
    pub(crate) throughput_per_group: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            delay_seconds: 0,
            max_message_bytes: MAX_MESSAGE_BYTES,
            retention_seconds: 345_600,
            wait_seconds: 0,
            visibility_seconds: 30,
            managed_sse: true,
            kms_key: None,
            kms_reuse_seconds: 300,
            policy: None,
            redrive: None,
            redrive_allow: None,
            content_based_deduplication: false,
            deduplicates_by_group: false,
            throughput_per_group: false,
        }
    }
}

/// A checked new value for one attribute.
#[derive(Clone, Debug)]
enum Change {
    Delay(u32),
    MaxMessageBytes(u32),
    Retention(u32),
    Wait(u32),
    Visibility(u32),
    ManagedSse(bool),
    KmsKey(Option<String>),
    KmsReuse(u32),
    Policy(Option<Policy>),
    Redrive(Option<RedrivePolicy>),
    RedriveAllow(Option<AllowPolicy>),
    StayFifo,
    ContentBasedDeduplication(bool),
    DeduplicatesByGroup(bool),
    ThroughputPerGroup(bool),
}

/// The checked attributes of one request, by name.
#[derive(Debug, Default)]
pub(crate) struct Changes(Vec<(String, Change)>);

impl Changes {
    /// Reads attributes for `queue`. A redrive policy depends on other queues, so the caller reads it.
    pub(crate) fn parse(
        attributes: Vec<(String, String)>,
        queue: &QueueName,
        account: &Account,
        skips_unknown: bool,
        parse_redrive: impl Fn(&str) -> Result<RedrivePolicy>,
    ) -> Result<Self> {
        let mut changes = Vec::new();
        for (name, value) in attributes {
            match parse_change(&name, value, queue.is_fifo(), account, &parse_redrive) {
                Err(error) if skips_unknown && error.code == Code::InvalidAttributeName => {}
                change => changes.push((name, change?)),
            }
        }
        let has = |test: fn(&Change) -> bool| changes.iter().any(|(_, change)| test(change));
        if has(|change| matches!(change, Change::KmsKey(Some(_))))
            && has(|change| matches!(change, Change::ManagedSse(true)))
        {
            return Err(Code::InvalidAttributeName.error(
                "You can use one type of server-side encryption (SSE) at one time. \
                 You can either enable KMS SSE or SQS SSE.",
            ));
        }
        Ok(Self(changes))
    }
}

fn parse_change(
    name: &str,
    value: String,
    fifo: bool,
    account: &Account,
    parse_redrive: impl Fn(&str) -> Result<RedrivePolicy>,
) -> Result<Change> {
    let invalid = || invalid_value(name, "");
    let number = |range: RangeInclusive<u32>| {
        value.parse().ok().filter(|number| range.contains(number)).ok_or_else(invalid)
    };
    let boolean = || value.to_ascii_lowercase().parse::<bool>().map_err(|_| invalid());
    let either = |no: &str, yes: &str| {
        if value == no || value == yes { Ok(value == yes) } else { Err(invalid()) }
    };
    let unless_empty = Some(value.as_str()).filter(|value| !value.is_empty());

    Ok(match name {
        "DelaySeconds" => Change::Delay(number(0..=MAX_DELAY_SECONDS)?),
        "MaximumMessageSize" => Change::MaxMessageBytes(number(1024..=MAX_MESSAGE_BYTES)?),
        "MessageRetentionPeriod" => Change::Retention(number(60..=1_209_600)?),
        "ReceiveMessageWaitTimeSeconds" => Change::Wait(number(0..=MAX_WAIT_SECONDS)?),
        "VisibilityTimeout" => Change::Visibility(number(0..=MAX_VISIBILITY_SECONDS)?),
        "SqsManagedSseEnabled" => Change::ManagedSse(boolean()?),
        "KmsMasterKeyId" if value.len() > MAX_KMS_KEY_BYTES => return Err(invalid()),
        "KmsMasterKeyId" => Change::KmsKey(unless_empty.map(str::to_owned)),
        "KmsDataKeyReusePeriodSeconds" => Change::KmsReuse(number(60..=86_400)?),
        "Policy" => Change::Policy(unless_empty.map(str::to_owned).map(Policy::parse).transpose()?),
        "RedrivePolicy" => Change::Redrive(unless_empty.map(parse_redrive).transpose()?),
        "RedriveAllowPolicy" => Change::RedriveAllow(
            unless_empty.map(|it| AllowPolicy::parse(it, account)).transpose()?,
        ),
        "FifoQueue" if fifo && boolean()? => Change::StayFifo,
        "FifoQueue" if fifo => {
            return Err(invalid_value(name, " Reason: Modifying queue type is not supported."));
        }
        "ContentBasedDeduplication" if fifo => Change::ContentBasedDeduplication(boolean()?),
        "DeduplicationScope" | "FifoThroughputLimit" if !fifo => {
            return Err(Code::InvalidAttributeName
                .error(format!("You can specify the {name} only when FifoQueue is set to true.")));
        }
        "DeduplicationScope" => Change::DeduplicatesByGroup(either("queue", "messageGroup")?),
        "FifoThroughputLimit" => {
            Change::ThroughputPerGroup(either("perQueue", "perMessageGroupId")?)
        }
        _ => return Err(unknown_attribute(name)),
    })
}

impl Settings {
    /// These settings with all the changes, or none of them.
    pub(crate) fn with(&self, changes: &Changes) -> Result<Self> {
        let changed = changes.0.iter().fold(self.clone(), |all, (_, change)| all.with_one(change));
        if changed.throughput_per_group && !changed.deduplicates_by_group {
            return Err(invalid_value(
                "FifoThroughputLimit",
                " Reason: To set FifoThroughputLimit to perMessageGroupId, the DeduplicationScope \
                 must be messageGroup.",
            ));
        }
        Ok(changed)
    }

    /// The name of the first attribute that `changes` would alter.
    pub(crate) fn first_difference<'a>(&self, changes: &'a Changes) -> Option<&'a str> {
        let (name, _) =
            changes.0.iter().find(|(_, change)| self.clone().with_one(change) != *self)?;
        Some(name)
    }

    fn with_one(mut self, change: &Change) -> Self {
        match change.clone() {
            Change::Delay(seconds) => self.delay_seconds = seconds,
            Change::MaxMessageBytes(bytes) => self.max_message_bytes = bytes,
            Change::Retention(seconds) => self.retention_seconds = seconds,
            Change::Wait(seconds) => self.wait_seconds = seconds,
            Change::Visibility(seconds) => self.visibility_seconds = seconds,
            Change::ManagedSse(enabled) => {
                self.managed_sse = enabled;
                self.kms_key.take_if(|_| enabled);
            }
            Change::KmsKey(key) => {
                self.managed_sse &= key.is_none();
                self.kms_key = key;
            }
            Change::KmsReuse(seconds) => self.kms_reuse_seconds = seconds,
            Change::Policy(policy) => self.policy = policy,
            Change::Redrive(policy) => self.redrive = policy,
            Change::RedriveAllow(policy) => self.redrive_allow = policy,
            Change::StayFifo => {}
            Change::ContentBasedDeduplication(on) => self.content_based_deduplication = on,
            Change::DeduplicatesByGroup(on) => self.deduplicates_by_group = on,
            Change::ThroughputPerGroup(on) => self.throughput_per_group = on,
        }
        self
    }

    /// The memory of the attributes that have no fixed size.
    pub(crate) fn text_bytes(&self) -> usize {
        /// With its rules. `"a",` in a list becomes three blocks of memory.
        const POLICY_FACTOR: usize = 24;
        self.kms_key.as_ref().map_or(0, String::len)
            + self.policy.as_ref().map_or(0, |policy| POLICY_FACTOR * policy.as_str().len())
            + self.redrive_allow.as_ref().map_or(0, |policy| policy.to_json().len())
    }

    /// Every writable attribute by name, with its value if it shows on this queue.
    pub(crate) fn describe(
        &self,
        fifo: bool,
        account: &Account,
    ) -> [(&'static str, Option<String>); 15] {
        let always = |value: &dyn ToString| Some(value.to_string());
        let if_fifo = |value: &dyn ToString| fifo.then(|| value.to_string());
        let scope = if self.deduplicates_by_group { "messageGroup" } else { "queue" };
        let throughput = if self.throughput_per_group { "perMessageGroupId" } else { "perQueue" };
        let kms_reuse = self.kms_key.as_ref().map(|_| self.kms_reuse_seconds.to_string());
        [
            ("DelaySeconds", always(&self.delay_seconds)),
            ("MaximumMessageSize", always(&self.max_message_bytes)),
            ("MessageRetentionPeriod", always(&self.retention_seconds)),
            ("ReceiveMessageWaitTimeSeconds", always(&self.wait_seconds)),
            ("VisibilityTimeout", always(&self.visibility_seconds)),
            ("SqsManagedSseEnabled", always(&self.managed_sse)),
            ("KmsMasterKeyId", self.kms_key.clone()),
            ("KmsDataKeyReusePeriodSeconds", kms_reuse),
            ("Policy", self.policy.as_ref().map(|policy| policy.as_str().to_owned())),
            ("RedrivePolicy", self.redrive.as_ref().map(|policy| policy.to_json(account))),
            ("RedriveAllowPolicy", self.redrive_allow.as_ref().map(AllowPolicy::to_json)),
            ("FifoQueue", if_fifo(&true)),
            ("ContentBasedDeduplication", if_fifo(&self.content_based_deduplication)),
            ("DeduplicationScope", if_fifo(&scope)),
            ("FifoThroughputLimit", if_fifo(&throughput)),
        ]
    }
}

pub(crate) fn unknown_attribute(name: &str) -> Error {
    Code::InvalidAttributeName.error(format!("Unknown Attribute {name}."))
}

fn invalid_value(name: &str, reason: &str) -> Error {
    Code::InvalidAttributeValue.error(format!("Invalid value for the parameter {name}.{reason}"))
}
