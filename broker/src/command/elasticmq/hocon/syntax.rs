//! One file's text, parsed by the library, with the checks that the library lacks.

use std::time::Duration;

use anyhow::{Result, bail};
use hocon::parser::{AstField, AstNode, parse_tokens};
use hocon::{Config, HoconValue, ParseError, ScalarValue, Token, TokenKind, tokenize};

use super::bounds::check_levels;
use super::include::CLASSPATH;
use super::tree::Place;

const NOT_CLOSED: &str = "a brace or a quote is not closed";

pub(super) fn parse(text: &str, file: &Place) -> Result<Vec<AstField>> {
    // A comment would swallow the rest of the file.
    if text.trim_end().contains('\r') && !text.trim_end().contains('\n') {
        bail!(file.error("its lines end in CR alone; save the file with LF or CRLF"));
    }
    let refuse = |error: ParseError| file.at(error.line).error(explain(&error.message));
    let mut tokens = tokenize(text).map_err(refuse)?;
    check_brackets(&tokens, file)?;
    check_separators(&tokens, file)?;
    rewrite_includes(&mut tokens);
    match parse_tokens(&tokens).map_err(refuse)? {
        AstNode::Object { fields, .. } => Ok(fields),
        _ => Err(file.error("expected keys, not a list")),
    }
}

/// A bare number is milliseconds.
pub(in crate::command::elasticmq) fn time(text: &str) -> Option<Duration> {
    let value = HoconValue::Scalar(ScalarValue::string(text.split_whitespace().collect()));
    Config::new([("time".to_owned(), value)].into()).get_duration("time").ok()
}

/// The library takes a spare `}` for the end of the file, and drops what follows.
fn check_brackets(tokens: &[Token], file: &Place) -> Result<()> {
    let mut open = Vec::new();
    for token in tokens {
        match token.kind {
            TokenKind::LBrace | TokenKind::LBracket => {
                open.push(token);
                check_levels(open.len()).map_err(|error| file.at(token.line).error(error))?;
            }
            TokenKind::RBrace | TokenKind::RBracket if open.pop().is_none() => {
                bail!(file.at(token.line).error("this closes nothing; remove the spare } or ]"));
            }
            _ => {}
        }
    }
    let Some(last) = open.pop() else { return Ok(()) };
    let what = if last.kind == TokenKind::LBrace { NOT_CLOSED } else { "a bracket is not closed" };
    Err(file.at(last.line).error(what))
}

/// The library reads `a = 1 b = 2` as one value, and `a = http://b` as `http:`.
fn check_separators(tokens: &[Token], file: &Place) -> Result<()> {
    let mut is_in_value = false;
    for token in tokens {
        match token.kind {
            TokenKind::Colon | TokenKind::Equals if is_in_value => {
                let what = "a value with : or = in it needs quotes, and two keys need a comma";
                bail!(file.at(token.line).error(what));
            }
            TokenKind::Colon | TokenKind::Equals | TokenKind::PlusEquals => is_in_value = true,
            TokenKind::Newline | TokenKind::Comma | TokenKind::LBrace => is_in_value = false,
            _ => {}
        }
    }
    Ok(())
}

/// The library knows only `file(…)`, so `classpath(…)` and `url(…)` become that, around a URL.
fn rewrite_includes(tokens: &mut [Token]) {
    let is_word = |token: &&mut Token| token.kind == TokenKind::Unquoted;
    let mut rest = tokens.iter_mut().filter(|token| token.kind != TokenKind::Newline).peekable();
    while let Some(token) = rest.next() {
        if !is_word(&token) || token.value != "include" {
            continue;
        }
        let mut scheme = "";
        while let Some(word) = rest.next_if(|it| is_word(it) && it.value.ends_with('(')) {
            if word.value.ends_with("classpath(") {
                scheme = CLASSPATH;
            }
            word.value = word.value.replace("classpath(", "file(").replace("url(", "file(");
        }
        if let Some(name) = rest.next_if(|token| token.kind == TokenKind::QuotedString) {
            name.value.insert_str(0, scheme);
        }
    }
}

/// The library's messages may quote a value, which may be a password.
fn explain(message: &str) -> &'static str {
    let known = [
        ("unterminated", NOT_CLOSED),
        ("invalid escape", "a backslash in quotes must be doubled"),
        ("invalid unicode", "a backslash in quotes must be doubled"),
        ("reserved character '+'", "a + needs quotes"),
        ("invalid float", "a number this large needs quotes"),
        ("unexpected character in", "a substitution is not closed, or its name needs quotes"),
        ("unexpected character", "text with any of $ + ` ^ ? ! @ * & \\ in it needs quotes"),
        ("unexpected token after key", "expected =, : or { after a key"),
        ("expected key", "expected a key"),
        ("expected value", "expected a value"),
        ("expected include", "expected a quoted file name after include"),
        ("'include' is reserved", "a key named include needs quotes"),
        ("path has", "a key has a dot too many"),
    ];
    let found = known.into_iter().find(|(start, _)| message.starts_with(start));
    found.map_or("this is not valid HOCON", |(_, what)| what)
}
