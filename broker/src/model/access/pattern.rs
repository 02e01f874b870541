//! A policy's texts, with their wildcards and `${variables}`.

use wildcard::Wildcard;

/// The values that a request has for a condition key, which is in lower case.
pub(super) type Keys<'a> = &'a dyn Fn(&str) -> Vec<String>;

#[derive(Clone, Debug)]
pub(super) struct Pattern(Box<[Piece]>);

#[derive(Clone, Debug)]
enum Piece {
    Text(Box<str>),
    /// `${*}`, `${?}` or `${$}`.
    Literal(char),
    Variable {
        key: Box<str>,
        default: Option<Box<str>>,
    },
}

impl Pattern {
    pub(super) fn plain(text: &str) -> Self {
        Self([Piece::Text(text.into())].into())
    }

    /// Reads a text that may have variables from the byte `from` on.
    pub(super) fn with_variables(text: &str, from: usize) -> Result<Self, String> {
        let (start, mut rest) = text.split_at(from);
        let mut pieces = vec![Piece::Text(start.into())];
        while let Some((before, opened)) = rest.split_once("${") {
            let (inside, after) =
                opened.split_once('}').ok_or_else(|| format!("{text:?} has a ${{ with no }}"))?;
            pieces.extend([Piece::Text(before.into()), variable(inside)?]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
        Ok(Self(pieces.into()))
    }

    /// Its text, for a comparison with no wildcards. `None` if a variable is not set.
    pub(super) fn text(&self, keys: Keys<'_>) -> Option<String> {
        self.expand(keys, |_, _| false)
    }

    pub(super) fn matches(&self, text: &str, keys: Keys<'_>) -> bool {
        self.glob(keys).is_some_and(|glob| fits(&glob, text))
    }

    /// The same, with no wildcard reaching from one of an ARN's six parts into the next.
    pub(super) fn matches_arn(&self, arn: &str, keys: Keys<'_>) -> bool {
        self.glob(keys).is_some_and(|glob| {
            let [wanted, given] = [&*glob, arn].map(|it| Vec::from_iter(it.splitn(6, ':')));
            glob == "*"
                || (wanted.len(), given.len()) == (6, 6)
                    && wanted.into_iter().zip(given).all(|(wanted, given)| fits(wanted, given))
        })
    }

    /// A variable's value is never a wildcard.
    fn glob(&self, keys: Keys<'_>) -> Option<String> {
        self.expand(keys, |c, is_written| c == '\\' || !is_written && matches!(c, '*' | '?'))
    }

    fn expand(&self, keys: Keys<'_>, is_escaped: fn(char, bool) -> bool) -> Option<String> {
        let mut expanded = String::new();
        let mut push = |text: &str, is_written| {
            for c in text.chars() {
                expanded.extend(is_escaped(c, is_written).then_some('\\').into_iter().chain([c]));
            }
        };
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => push(text, true),
                Piece::Literal(c) => push(&c.to_string(), false),
                // It can have many values, and IAM takes no such key for a variable.
                Piece::Variable { key, default } if &**key == "aws:tagkeys" => {
                    push(default.as_ref()?, false)
                }
                Piece::Variable { key, default } => match &keys(key)[..] {
                    [value] => push(value, false),
                    _ => push(default.as_ref()?, false),
                },
            }
        }
        Some(expanded)
    }
}

fn variable(inside: &str) -> Result<Piece, String> {
    if let Ok(c @ ('*' | '?' | '$')) = inside.parse() {
        return Ok(Piece::Literal(c));
    }
    let (key, default) = inside.split_once(',').map_or((inside, None), |(key, it)| (key, Some(it)));
    let default = default.map(|quoted| {
        let text = quoted.trim().strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
        text.map(Box::from)
            .ok_or_else(|| format!("the default in ${{{inside}}} needs single quotes"))
    });
    Ok(Piece::Variable { key: key.trim().to_lowercase().into(), default: default.transpose()? })
}

fn fits(glob: &str, text: &str) -> bool {
    let [glob, text] = [glob, text].map(|it| Vec::from_iter(it.chars()));
    Wildcard::new(&glob).is_ok_and(|glob| glob.is_match(&text))
}
