//! Reads a policy. It goes on past a mistake, since the denials of a stored policy must still hold.

use std::collections::BTreeSet;

use super::condition::Condition;
use super::document::Json;
use super::pattern::Pattern;
use super::principals::Principals;
use super::statement::{Element, Rights, Statement};
use crate::model::action::ActionName;

/// Ten times what IAM takes in a managed policy. serde_json refuses what is nested over 128 deep.
const MAX_BYTES: usize = 64 << 10;
const VERSION_WITH_VARIABLES: &str = "2012-10-17";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Identity,
    Queue,
}

/// The statements of one or more policies.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules(pub(super) Vec<Statement>);

impl Rules {
    /// Reads a new policy, or says what is wrong with it.
    pub(crate) fn read(text: &str, kind: Kind) -> Result<Self, String> {
        let (rules, reader) = Reader::read(text, kind);
        reader.mistake.or(reader.refusal).map_or(Ok(rules), Err)
    }

    /// Reads a queue's policy that may have been set under looser rules. With a mistake in it, it
    /// allows nothing.
    pub(crate) fn stored(text: &str) -> Self {
        let (mut rules, reader) = Reader::read(text, Kind::Queue);
        rules.0.retain(|statement| statement.is_denial || reader.mistake.is_none());
        rules
    }
}

struct Reader {
    kind: Kind,
    has_variables: bool,
    sids: BTreeSet<String>,
    /// The statement that is being read, for messages.
    place: String,
    /// The first thing that was not understood.
    mistake: Option<String>,
    /// The first that was understood, but that AWS would not take.
    refusal: Option<String>,
}

impl Reader {
    fn read(text: &str, kind: Kind) -> (Rules, Self) {
        let (sids, place, mistake, refusal) = Default::default();
        let mut reader = Self { kind, has_variables: false, sids, place, mistake, refusal };
        let document = match text.len() {
            ..=MAX_BYTES => {
                serde_json::from_str(text).map_err(|it| format!("it is not JSON: {it}"))
            }
            _ => Err(format!("it is over {} KiB long", MAX_BYTES >> 10)),
        };
        let statements = reader.keep(document).map(|document| reader.policy(&document));
        (Rules(statements.unwrap_or_default()), reader)
    }

    fn keep<T>(&mut self, read: Result<T, String>) -> Option<T> {
        read.map_err(|problem| self.note(&problem)).ok()
    }

    fn note(&mut self, problem: &str) {
        self.mistake.get_or_insert_with(|| format!("{}{problem}", self.place));
    }

    fn refuse(&mut self, problem: &str) {
        self.refusal.get_or_insert_with(|| format!("{}{problem}", self.place));
    }

    /// The members of an object, which should be distinct and among `known`.
    fn members<'j>(&mut self, object: &'j Json, known: &[&str]) -> &'j [(String, Json)] {
        self.keep(object.distinct_members());
        let members = object.members().unwrap_or_default();
        if let Some((name, _)) = members.iter().find(|(name, _)| !known.contains(&&**name)) {
            self.note(&format!("{name} is no element here; there are {}", known.join(", ")));
        }
        members
    }

    fn policy(&mut self, document: &Json) -> Vec<Statement> {
        let members = self.members(document, &["Version", "Id", "Statement"]);
        match named(members, "Version").next().map(Json::text) {
            None | Some(Ok("2008-10-17")) => {}
            Some(Ok(VERSION_WITH_VARIABLES)) => self.has_variables = true,
            Some(_) => self.note(&format!("Version should be {VERSION_WITH_VARIABLES}")),
        }
        self.keep(
            named(members, "Id").try_for_each(|id| id.text().map(drop)).map_err(within("Id")),
        );
        if named(members, "Statement").next().is_none() {
            self.note("it has no Statement");
        }
        let statements = named(members, "Statement").flat_map(Json::items).zip(1..);
        let read = |(statement, number)| {
            self.place = format!("statement {number}: ");
            self.statement(statement)
        };
        statements.map(read).collect()
    }

    fn statement(&mut self, statement: &Json) -> Statement {
        const ELEMENTS: [&str; 9] = [
            "Sid",
            "Effect",
            "Action",
            "NotAction",
            "Resource",
            "NotResource",
            "Condition",
            "Principal",
            "NotPrincipal",
        ];
        let (kind, has_variables) = (self.kind, self.has_variables);
        let members = self.members(statement, &ELEMENTS[..if kind == Kind::Queue { 9 } else { 7 }]);
        for sid in named(members, "Sid") {
            let sid = self.keep(sid.text().map_err(within("Sid"))).unwrap_or_default();
            if !sid.is_empty() && !self.sids.insert(sid.to_owned()) {
                self.refuse(&format!("an earlier statement has the Sid {sid:?}"));
            }
        }
        let effects = || named(members, "Effect").filter_map(|it| it.text().ok());
        if !effects().any(|effect| matches!(effect, "Allow" | "Deny")) {
            self.note("Effect must be Allow or Deny");
        }
        let read_resources = |it: &Json| each_of_some(it, |it| resource(it, kind, has_variables));
        let conditions = match Vec::from_iter(named(members, "Condition"))[..] {
            [] => Some(Vec::new()),
            [block] => {
                self.keep(Condition::read_all(block, has_variables).map_err(within("Condition")))
            }
            _ => None,
        };
        if kind == Kind::Queue && named(members, "Resource").any(|it| it.items().len() > 1) {
            self.refuse("a queue's statement takes one Resource");
        }
        Statement {
            is_denial: effects().any(|effect| effect.eq_ignore_ascii_case("Deny")),
            principals: self.element(members, "Principal", false, Principals::read),
            rights: self.element(members, "Action", true, rights),
            resources: self.element(members, "Resource", kind == Kind::Identity, read_resources),
            conditions,
        }
    }

    /// Reads the element `name`, or its form with `Not`.
    fn element<T>(
        &mut self,
        members: &[(String, Json)],
        name: &str,
        is_required: bool,
        read: impl FnOnce(&Json) -> Result<T, String>,
    ) -> Option<Element<T>> {
        let forms = members.iter().filter(|(it, _)| it.strip_prefix("Not").unwrap_or(it) == name);
        self.keep(match Vec::from_iter(forms)[..] {
            [] if !is_required => return None,
            [(form, value)] => (read(value).map_err(within(form)))
                .map(|listed| Element { listed, is_negated: form != name }),
            _ => Err(format!("it takes exactly one of {name} and Not{name}")),
        })
    }
}

fn named<'j>(members: &'j [(String, Json)], name: &str) -> impl Iterator<Item = &'j Json> {
    members.iter().filter(move |(it, _)| it == name).map(|(_, value)| value)
}

fn within(element: &str) -> impl Fn(String) -> String {
    move |problem| format!("{element}: {problem}")
}

/// An empty list would make the form with `Not` cover everything.
fn each_of_some<T>(
    list: &Json,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    if list.items().is_empty() { Err("the list is empty".to_owned()) } else { list.each(read) }
}

/// As in IAM, an action of another service, or one that does not exist, is no mistake.
fn rights(actions: &Json) -> Result<Rights, String> {
    let covered = each_of_some(actions, |action| {
        let is_word = |it: &str| {
            !it.is_empty()
                && it.bytes().all(|it| it.is_ascii_alphanumeric() || b"-*?".contains(&it))
        };
        if action != "*" && !action.split_once(':').is_some_and(|(a, b)| is_word(a) && is_word(b)) {
            return Err(format!("{action:?} is not like sqs:SendMessage"));
        }
        let pattern = Pattern::plain(&action.to_ascii_lowercase());
        let rights =
            ActionName::ALL.iter().filter(|it| pattern.matches(&it.as_right(), &|_| Vec::new()));
        let rights = rights
            .filter(|it| it.right() == **it)
            .fold(0, |bits, &right| bits | Rights::bit(right));
        if rights == 0 && action.to_ascii_lowercase().starts_with("sqs:") {
            tracing::warn!(
                "a policy names {action}, which is no right, and so neither allows nor denies"
            );
        }
        Ok(rights)
    })?;
    Ok(Rights(covered.into_iter().fold(0, |all, bits| all | bits)))
}

fn resource(text: &str, kind: Kind, has_variables: bool) -> Result<Pattern, String> {
    let last_part = text.match_indices(':').nth(4).map(|(colon, _)| colon + 1);
    let start = &text[..last_part.unwrap_or(text.len())];
    match last_part {
        _ if kind == Kind::Queue || text == "*" => {}
        _ if !text.starts_with("arn:") => return Err(format!("{text:?} is neither * nor an ARN")),
        _ if start.contains("${") => {
            return Err(format!("{text:?} has a variable before its last part"));
        }
        _ if !could_be_of_a_queue(text) => {
            return Err(format!(
                "{text:?} can match no queue; the form is arn:aws:sqs:us-east-1:111122223333:NAME"
            ));
        }
        // IAM fills in the parts that are left out.
        None => {
            let missing = ":*".repeat(5 - text.matches(':').count());
            return Ok(Pattern::plain(&(text.to_owned() + &missing)));
        }
        Some(_) => {}
    }
    match last_part.filter(|_| has_variables) {
        Some(from) => Pattern::with_variables(text, from),
        None => Ok(Pattern::plain(text)),
    }
}

/// Not if a part is left out, or a placeholder left in. A denial would then deny nothing.
fn could_be_of_a_queue(arn: &str) -> bool {
    let has_only = |place, is_legal: fn(&u8) -> bool| {
        let part = arn.split(':').nth(place).unwrap_or_default();
        part.bytes().all(|it| is_legal(&it) || b"*?".contains(&it))
    };
    arn.split(':').nth(2) != Some("sqs")
        || has_only(3, |it| !it.is_ascii_uppercase()) && has_only(4, u8::is_ascii_digit)
}
