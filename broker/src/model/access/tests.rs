//! AWS's rules for policies, case by case.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::error::Result;
use crate::model::account::Account;
use crate::model::action::ActionName::{self, *};
use crate::model::tags::Tags;
use crate::model::time::Timestamp;

const JOBS: &str = "arn:aws:sqs:us-east-1:000000000000:jobs";
const OWNER: u64 = 0;
const OTHER: u64 = 111_122_223_333;

const ALLOWED: &str = "allowed";
const NO_IDENTITY: &str = "because no identity-based policy allows";
const NO_RESOURCE: &str = "because no resource-based policy allows";
const IDENTITY_DENIES: &str = "with an explicit deny in an identity-based policy";
const RESOURCE_DENIES: &str = "with an explicit deny in a resource-based policy";

fn policy(statements: &[Value]) -> String {
    json!({"Version": "2012-10-17", "Statement": statements}).to_string()
}

/// A statement about everything, with some elements added or replaced. `null` removes one.
fn statement(effect: &str, elements: Value) -> Value {
    let mut all = json!({"Effect": effect, "Action": "sqs:*", "Resource": "*"});
    let members = all.as_object_mut().unwrap();
    members.extend(elements.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    all
}

fn to(effect: &str, principal: &str) -> Value {
    statement(effect, json!({"Principal": {"AWS": principal}}))
}

fn ann() -> Identity {
    Identity::user("ann").unwrap().tag("Team", "shop").tag("odd", "j*")
}

/// A request at noon on 1 January 2026, from 10.1.2.3, that adds two tags.
fn ask(who: &Identity, queue_policy: &Rules, right: ActionName, arn: &str) -> Result<()> {
    let caller = Caller::of(who, &Account::new(OWNER, "us-east-1"));
    let tags =
        |pairs: &[(&str, &str)]| Tags::from_iter(pairs.iter().map(|&(k, v)| (k.into(), v.into())));
    judge(&Request {
        principal: caller.principal().unwrap(),
        right,
        arn,
        queue_policy: Some(queue_policy),
        queue_tags: Some(&tags(&[("team", "shop")])),
        tagging: Tagging::Add(&tags(&[("a", "1"), ("b", "2.5")])),
        channel: Channel { peer: "::ffff:10.1.2.3".parse().ok(), is_secure: true },
        now: Timestamp(1_767_268_800_000),
    })
}

fn verdict(who: Identity, own: &[Value], of_queue: &[Value], right: ActionName) -> String {
    let of_queue = Rules::read(&policy(of_queue), Kind::Queue).unwrap();
    let verdict = ask(&who.policy(&policy(own)).unwrap(), &of_queue, right, JOBS);
    verdict.map_or_else(|error| error.message().to_owned(), |()| ALLOWED.to_owned())
}

fn allows(elements: Value) -> bool {
    verdict(ann(), &[statement("Allow", elements)], &[], SendMessage) == ALLOWED
}

#[test]
fn the_two_policies_are_weighed_as_on_aws() {
    let [allow, deny] = ["Allow", "Deny"].map(|effect| Some(statement(effect, json!({}))));
    for kind in ["user", "role"] {
        let case = |account, own: &Option<Value>, of_queue: Option<(&str, &str)>, expected| {
            let who = if kind == "user" { Identity::user("ann") } else { Identity::role("ann") };
            let of_queue = of_queue.map(|(effect, whom)| match whom {
                "it" => to(effect, &format!("arn:aws:iam::{account:012}:{kind}/ann")),
                "its account" => to(effect, &format!("{account:012}")),
                "its root" => to(effect, &format!("arn:aws:iam::{account:012}:root")),
                "another" => to(effect, &format!("arn:aws:iam::{account:012}:{kind}/bob")),
                "a namesake" => to(effect, &format!("arn:aws:iam::999999999999:{kind}/ann")),
                everyone => to(effect, everyone),
            });
            let who = who.unwrap().account(account);
            let found = verdict(who, own.as_slice(), of_queue.as_slice(), SendMessage);
            assert!(found.contains(expected), "{kind} {account} {own:?} {of_queue:?}: {found}");
        };
        case(OWNER, &allow, None, ALLOWED);
        case(OWNER, &None, None, NO_IDENTITY);
        case(OTHER, &allow, None, NO_RESOURCE);
        for whom in ["it", "its account", "its root", "*"] {
            let is_named = matches!(whom, "it" | "*");
            case(OWNER, &None, Some(("Allow", whom)), if is_named { ALLOWED } else { NO_IDENTITY });
            case(OTHER, &allow, Some(("Allow", whom)), ALLOWED);
            case(OTHER, &None, Some(("Allow", whom)), NO_IDENTITY);
            for account in [OWNER, OTHER] {
                case(account, &allow, Some(("Deny", whom)), RESOURCE_DENIES);
                case(account, &deny, Some(("Allow", whom)), IDENTITY_DENIES);
            }
        }
        for whom in ["another", "a namesake"] {
            case(OWNER, &None, Some(("Allow", whom)), NO_IDENTITY);
            case(OWNER, &allow, Some(("Deny", whom)), ALLOWED);
            case(OTHER, &allow, Some(("Allow", whom)), NO_RESOURCE);
        }
    }
}

#[test]
fn another_account_never_gets_what_is_for_the_owner() {
    let open = |&right: &ActionName| {
        let own = [statement("Allow", json!({}))];
        verdict(ann().account(OTHER), &own, &[to("Allow", "*")], right) == ALLOWED
    };
    let rights = ActionName::ALL.iter().copied().filter(|it| it.right() == *it).filter(open);
    let expected = [
        SendMessage,
        ReceiveMessage,
        DeleteMessage,
        ChangeMessageVisibility,
        GetQueueUrl,
        PurgeQueue,
        ListDeadLetterSourceQueues,
        GetQueueAttributes,
    ];
    assert_eq!(Vec::from_iter(rights), expected);
}

#[test]
fn a_denial_has_the_words_of_aws() {
    let tail = format!(
        "is not authorized to perform: sqs:purgequeue on resource: {JOBS} {NO_IDENTITY} the sqs:purgequeue action"
    );
    let role = Identity::role("ann").unwrap();
    assert_eq!(
        verdict(ann(), &[], &[], PurgeQueue),
        format!("User: arn:aws:iam::000000000000:user/ann {tail}")
    );
    assert_eq!(
        verdict(role, &[], &[], PurgeQueue),
        format!("User: arn:aws:sts::000000000000:assumed-role/ann/ann {tail}")
    );
    assert_eq!(
        verdict(ann(), &[], &[], GetQueueUrl),
        "The specified queue does not exist or you do not have access to it."
    );
}

#[test]
fn principals_are_matched_whole() {
    let role = || Identity::role("ann").unwrap();
    let lets_in =
        |who, elements| verdict(who, &[], &[statement("Allow", elements)], SendMessage) == ALLOWED;
    let named = |arn: &str| json!({"Principal": {"AWS": format!("arn:aws:{arn}")}});
    assert!(lets_in(ann(), json!({"Principal": "*"})));
    assert!(lets_in(role(), named("iam::000000000000:role/some/path/ann")));
    assert!(lets_in(role(), named("sts::000000000000:assumed-role/ann/ann")));
    assert!(!lets_in(role(), named("sts::000000000000:assumed-role/ann/pod")));
    assert!(!lets_in(ann(), named("iam::000000000000:role/ann")));
    assert!(!lets_in(ann(), json!({"Principal": {"Service": "sns.amazonaws.com"}})));
    assert!(!lets_in(ann(), json!({})));
    assert!(!lets_in(ann(), json!({"Principal": "*", "Resource": null})));
    assert!(!lets_in(ann(), json!({"Principal": "*", "Resource": format!("{JOBS}2")})));
    // What lets a topic send lets nobody else.
    let topic = json!({"ArnEquals": {"aws:SourceArn": "arn:aws:sns:us-east-1:000000000000:news"}});
    assert!(!lets_in(ann(), json!({"Principal": "*", "Condition": topic})));

    let spares = |listed: &[&str]| {
        let denial = statement("Deny", json!({"NotPrincipal": {"AWS": listed}}));
        verdict(ann(), &[statement("Allow", json!({}))], &[denial], SendMessage) == ALLOWED
    };
    let (user, account) = ("arn:aws:iam::000000000000:user/ann", "000000000000");
    assert_eq!(
        [spares(&[user, account]), spares(&[user]), spares(&[account])],
        [true, false, false]
    );
}

#[test]
fn actions_and_resources_take_wildcards() {
    for (action, expected) in [
        ("*", true),
        ("SQS:sendmessage", true),
        ("sqs:Send*", true),
        ("sqs:Se?dMessage", true),
        ("sqs:SendMessageBatch", false),
        ("sqs:Send", false),
        ("sns:*", false),
    ] {
        assert_eq!(allows(json!({"Action": action})), expected, "{action}");
        assert_eq!(allows(json!({"Action": null, "NotAction": action})), !expected, "{action}");
    }
    for (end, expected) in [
        ("*:*:jobs", true),
        ("us-east-1:000000000000:j?b*", true),
        ("*", true),
        ("*:*:Jobs", false),
        ("*:*:job", false),
        ("eu-west-1:*:*", false),
        ("*:111122223333:*", false),
        ("*:*:job${*}", false),
        ("*:*:${aws:PrincipalTag/odd}", false),
        ("*:*:${aws:PrincipalTag/none}*", false),
        ("*:*:${aws:PrincipalTag/none, 'jobs'}", true),
    ] {
        let arn = format!("arn:aws:sqs:{end}");
        assert_eq!(allows(json!({"Resource": ["arn:aws:s3:::bucket", arn]})), expected, "{arn}");
        assert_eq!(allows(json!({"Resource": null, "NotResource": arn})), !expected, "{arn}");
    }
}

#[test]
fn variables_need_the_version_of_2012() {
    let own = statement("Allow", json!({"Resource": "arn:aws:sqs:*:*:${aws:username}-*"}));
    for (version, expected) in [("2012-10-17", true), ("2008-10-17", false)] {
        let who = ann().policy(&json!({"Version": version, "Statement": own}).to_string()).unwrap();
        let may =
            |name| ask(&who, &Rules::default(), SendMessage, &JOBS.replace("jobs", name)).is_ok();
        assert_eq!((may("ann-jobs"), may("bob-jobs")), (expected, false));
    }
}

#[test]
fn each_operator_holds_as_documented() {
    let holds = |operator: &str, key: &str, values: Value| {
        allows(json!({"Condition": {operator: {key: values}}}))
    };
    // An operator, its key, a value for which it holds, and one for which it does not.
    for (operator, key, good, bad) in [
        ("StringEquals", "AWS:UserName", json!(["bob", "ann"]), json!("a*")),
        (
            "StringEquals",
            "aws:ResourceTag/team",
            json!("${aws:PrincipalTag/team}"),
            json!("${aws:SourceVpce}"),
        ),
        ("StringEquals", "aws:PrincipalAccount", json!("000000000000"), json!("111122223333")),
        (
            "StringNotEquals",
            "aws:username",
            json!(["bob", "${aws:SourceVpce}"]),
            json!(["bob", "ann"]),
        ),
        ("StringEqualsIgnoreCase", "aws:username", json!("ANN"), json!("AN")),
        ("StringNotEqualsIgnoreCase", "aws:username", json!("AN"), json!("ANN")),
        ("StringLike", "aws:userid", json!("AIDA*"), json!("aida*")),
        ("StringNotLike", "aws:username", json!("b*"), json!("a?n")),
        ("NumericEquals", "aws:RequestTag/b", json!("2.50"), json!(2)),
        ("NumericNotEquals", "aws:RequestTag/a", json!(2), json!(1)),
        ("NumericLessThan", "aws:RequestTag/a", json!(2), json!(1)),
        ("NumericLessThanEquals", "aws:RequestTag/a", json!(1), json!(0)),
        ("NumericGreaterThan", "aws:RequestTag/a", json!(0), json!(1)),
        ("NumericGreaterThanEquals", "aws:RequestTag/a", json!(1), json!(2)),
        ("DateEquals", "aws:CurrentTime", json!("2026-01-01T13:00:00+01:00"), json!("2026-01-01")),
        ("DateNotEquals", "aws:EpochTime", json!("2026-01-01"), json!(1_767_268_800)),
        ("DateLessThan", "aws:CurrentTime", json!("2026-01-02"), json!("2026-01-01T12:00:00Z")),
        (
            "DateGreaterThanEquals",
            "aws:CurrentTime",
            json!("2026-01-01T12:00:00Z"),
            json!("2026-01-02"),
        ),
        ("Bool", "aws:SecureTransport", json!(true), json!("false")),
        ("BinaryEquals", "aws:username", json!("YW5u"), json!("Ym9i")),
        ("IpAddress", "aws:SourceIp", json!(["::1", "10.0.0.0/8"]), json!("10.1.2.4")),
        ("NotIpAddress", "aws:SourceIp", json!("10.2.0.0/16"), json!("10.1.2.3")),
        (
            "ArnEquals",
            "aws:PrincipalArn",
            json!("arn:aws:iam::*:user/a*"),
            json!("arn:aws:iam:*:user/ann"),
        ),
        (
            "ArnNotLike",
            "aws:PrincipalArn",
            json!("arn:aws:iam::*:user/Ann"),
            json!("arn:*:*:*:*:*"),
        ),
        ("Null", "aws:SourceArn", json!(true), json!(false)),
        ("Null", "aws:username", json!("false"), json!("true")),
        ("StringEqualsIfExists", "aws:username", json!("ann"), json!("bob")),
        ("ForAllValues:StringEquals", "aws:TagKeys", json!(["a", "b", "c"]), json!(["a", "c"])),
        ("ForAnyValue:StringEquals", "aws:TagKeys", json!(["a", "c"]), json!("c")),
        ("ForAnyValue:StringNotEquals", "aws:TagKeys", json!("a"), json!(["a", "b"])),
    ] {
        assert!(holds(operator, key, good), "{operator} {key}");
        assert!(!holds(operator, key, bad), "{operator} {key}");
    }
    for (operator, when_missing) in [
        ("StringEquals", false),
        ("StringNotEquals", true),
        ("StringLikeIfExists", true),
        ("ForAllValues:StringLike", true),
        ("ForAnyValue:StringLike", false),
        ("ForAnyValue:StringNotLike", false),
    ] {
        assert_eq!(holds(operator, "aws:PrincipalOrgID", json!("*")), when_missing, "{operator}");
    }
    let both = |second| json!({"Condition": {"StringEquals": {"aws:username": "ann", "aws:RequestTag/a": second}}});
    assert_eq!([allows(both("1")), allows(both("2"))], [true, false]);
}

#[test]
fn a_mistake_is_refused_with_its_cause() {
    let with = |elements| policy(&[statement("Allow", elements)]);
    let when =
        |operator: &str, value| with(json!({"Condition": {operator: {"aws:username": value}}}));
    for (text, cause) in [
        ("{".to_owned(), "it is not JSON"),
        ("{}".to_owned(), "it has no Statement"),
        (r#"{"Version": "2026-01-01", "Statement": []}"#.to_owned(), "Version should be"),
        (r#"{"Statement": [], "Statement": []}"#.to_owned(), "Statement is given twice"),
        (policy(&[statement("allow", json!({}))]), "statement 1: Effect must be"),
        (with(json!({"Conditions": {}})), "Conditions is no element here"),
        (with(json!({"Principal": "*"})), "Principal is no element here"),
        (with(json!({"NotAction": "sqs:*"})), "exactly one of Action and NotAction"),
        (with(json!({"Resource": null})), "exactly one of Resource and NotResource"),
        (with(json!({"Action": null, "NotAction": []})), "NotAction: the list is empty"),
        (with(json!({"Action": "SendMessage"})), "is not like sqs:SendMessage"),
        (with(json!({"Resource": "jobs"})), "neither * nor an ARN"),
        (with(json!({"Resource": "arn:aws:sqs:*:jobs"})), "can match no queue"),
        (with(json!({"Resource": "arn:aws:sqs:REGION:*:jobs"})), "can match no queue"),
        (
            with(json!({"Resource": "arn:aws:sqs:*:${aws:PrincipalAccount}:*"})),
            "before its last part",
        ),
        (with(json!({"Resource": "arn:aws:sqs:*:*:${aws:username"})), "with no }"),
        (when("StringEqual", "a"), "Condition: StringEqual: no such operator"),
        (when("NullIfExists", "true"), "no such operator"),
        (when("ForSome:StringLike", "a"), "no such operator"),
        (when("IpAddress", "10.0.0.0/33"), "is not an IP address"),
        (when("DateEquals", "tomorrow"), "is not a date"),
        (when("Bool", "yes"), "is not true or false"),
        (
            policy(&vec![statement("Allow", json!({"Sid": "a"})); 2]),
            "statement 2: an earlier statement",
        ),
        (with(json!({"Sid": "a".repeat(64 << 10)})), "over 64 KiB"),
        ("[".repeat(10_000), "recursion limit"),
    ] {
        let found = Rules::read(&text, Kind::Identity).unwrap_err();
        assert!(found.contains(cause), "{text:.200}: {found}");
    }
    for principal in ["arn:aws:iam::000000000000:user/*", "ann", "123"] {
        assert!(
            Rules::read(&policy(&[to("Allow", principal)]), Kind::Queue).is_err(),
            "{principal}"
        );
    }
}

#[test]
fn a_stored_policy_with_a_mistake_allows_nothing_and_its_denials_hold() {
    let unknown =
        json!({"Principal": "*", "Action": "sqs:PurgeQueue", "Condition": {"Someday": {"a": "b"}}});
    let rules = Rules::stored(&policy(&[to("Allow", "*"), statement("Deny", unknown)]));
    assert!(ask(&ann(), &rules, SendMessage, JOBS).is_err());
    let allowed = ann().policy(&policy(&[statement("Allow", json!({}))])).unwrap();
    assert!(ask(&allowed, &rules, SendMessage, JOBS).is_ok());
    assert!(ask(&allowed, &rules, PurgeQueue, JOBS).is_err());
}

#[test]
fn a_sender_id_has_the_form_of_aws_and_never_changes() {
    let id = |who: Identity| {
        Caller::of(&who, &Account::new(OWNER, "us-east-1")).principal().unwrap().sender_id.clone()
    };
    assert_eq!(&*id(ann()), "AIDAFDA051E87FB3F7975");
    assert_eq!(&*id(Identity::role("ann").unwrap().account(OTHER)), "AROA61CF05A87813559EC:ann");
}

/// A statement's elements, of which about half the combinations bear on a request.
fn elements(kind: Kind) -> impl Strategy<Value = Value> {
    use proptest::sample::select;
    let not = || select(&["", "", "Not"][..]);
    let principal =
        select(&["*", "000000000000", "111122223333", "arn:aws:iam::000000000000:user/ann"][..]);
    let action = select(&["sqs:*", "sqs:SendMessage", "sqs:DeleteQueue"][..]);
    let resource = select(&["*", JOBS, "arn:aws:sqs:*:*:${aws:username}"][..]);
    let operator = select(
        &["StringLike", "StringNotLike", "StringEqualsIfExists", "Unknown"]
            [..3 + usize::from(kind == Kind::Queue)],
    );
    let condition =
        prop::option::of((operator, select(&["aws:username", "aws:SourceVpce"][..]), "a\\*|bob"));
    ((not(), principal), (not(), action), (not(), resource), condition).prop_map(
        move |(who, what, on, when)| {
            let mut all =
                json!({format!("{}Action", what.0): what.1, format!("{}Resource", on.0): on.1});
            if kind == Kind::Queue {
                all[format!("{}Principal", who.0)] = json!({"AWS": who.1});
            }
            if let Some((operator, key, value)) = when {
                all["Condition"] = json!({operator: {key: value}});
            }
            all
        },
    )
}

fn with_effect(mut elements: Value, effect: &str) -> Value {
    elements["Effect"] = effect.into();
    elements
}

fn statements(kind: Kind) -> impl Strategy<Value = Vec<Value>> {
    let one = (elements(kind), "Allow|Allow|Allow|Deny")
        .prop_map(|(it, effect)| with_effect(it, &effect));
    prop::collection::vec(one, 0..4)
}

proptest! {
    #![proptest_config(crate::seeded_cases())]

    #[test]
    fn adding_a_denial_never_allows_more(
        (own, of_queue) in (statements(Kind::Identity), statements(Kind::Queue)),
        (own_denial, queue_denial) in (elements(Kind::Identity), elements(Kind::Queue)),
        place in 0..4_usize,
    ) {
        let allowed = |own: &[Value], of_queue: &[Value]| {
            let (who, rules) = (ann().policy(&policy(own)).unwrap(), Rules::stored(&policy(of_queue)));
            let cases = [(OWNER, SendMessage), (OWNER, DeleteQueue), (OTHER, SendMessage), (OTHER, PurgeQueue)];
            cases.map(|(account, right)| ask(&who.clone().account(account), &rules, right, JOBS).is_ok())
        };
        let with = |statements: &[Value], denial| {
            let mut more = statements.to_vec();
            more.insert(place.min(more.len()), with_effect(denial, "Deny"));
            more
        };
        let before = allowed(&own, &of_queue);
        for after in [allowed(&with(&own, own_denial), &of_queue), allowed(&own, &with(&of_queue, queue_denial))] {
            prop_assert!(after.iter().zip(before).all(|(&after, before)| before || !after));
        }
    }
}
