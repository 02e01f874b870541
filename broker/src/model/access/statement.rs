//! One statement of a policy, and whether it bears on a request.

use super::condition::Condition;
use super::pattern::{Keys, Pattern};
use super::principals::{Principals, Who};
use crate::model::action::ActionName;

/// An element is `None` if it is left out or cannot be read. It then fits every request in a denial,
/// and none otherwise.
#[derive(Clone, Debug, Default)]
pub(super) struct Statement {
    pub(super) is_denial: bool,
    pub(super) principals: Option<Element<Principals>>,
    pub(super) rights: Option<Element<Rights>>,
    pub(super) resources: Option<Element<Vec<Pattern>>>,
    pub(super) conditions: Option<Vec<Condition>>,
}

/// An element, or its form with `Not`.
#[derive(Clone, Debug)]
pub(super) struct Element<T> {
    pub(super) listed: T,
    pub(super) is_negated: bool,
}

/// A bit for each [`ActionName`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Rights(pub(super) u32);

/// How far a statement of a queue policy reaches a caller.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    /// It leaves it to the policies of the caller's account.
    Account,
    Itself,
}

impl Rights {
    pub(super) fn bit(right: ActionName) -> u32 {
        1 << right as u32
    }
}

impl Statement {
    /// Whether it is about this request, whoever makes it.
    pub(super) fn is_about(&self, right: ActionName, arn: &str, keys: Keys<'_>) -> bool {
        self.fits(&self.rights, |rights| rights.0 & Rights::bit(right) != 0)
            && self.fits(&self.resources, |listed| listed.iter().any(|it| it.matches(arn, keys)))
            && (self.conditions.as_ref())
                .map_or(self.is_denial, |all| all.iter().all(|it| it.holds(keys)))
    }

    fn fits<T>(&self, element: &Option<Element<T>>, has: impl FnOnce(&T) -> bool) -> bool {
        element.as_ref().map_or(self.is_denial, |it| has(&it.listed) != it.is_negated)
    }

    pub(super) fn reach(&self, who: Who<'_>) -> Option<Reach> {
        let Some(Element { listed, is_negated }) = &self.principals else {
            return self.is_denial.then_some(Reach::Itself);
        };
        let cover = listed.cover(who);
        let is_itself = cover.identity || cover.session;
        match is_negated {
            false if is_itself => Some(Reach::Itself),
            false => cover.account.then_some(Reach::Account),
            // AWS may judge a caller's account and role before the caller, and deny any that is not listed.
            true if self.is_denial => (!(cover.account && cover.identity)).then_some(Reach::Itself),
            true => (!(cover.account || is_itself)).then_some(Reach::Itself),
        }
    }
}
