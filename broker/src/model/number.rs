//! The values of `Number` attributes, worked on as digits: a float would round them.

const MAX_DIGITS: usize = 38;
const LEAST_POWER: i64 = -128;
const GREATEST_POWER: i64 = 126;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum NumberError {
    NotANumber,
    TooPrecise,
    OutOfRange,
}

/// Writes a decimal as SQS returns it: no exponent, no plus sign and no needless zeros.
pub(crate) fn normalise(text: &str) -> Result<String, NumberError> {
    let (negative, unsigned) = split_sign(text);
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, parse_exponent(exponent)?),
        None => (unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let written = [whole, fraction].concat();
    if !is_digits(&written) {
        return Err(NumberError::NotANumber);
    }

    let from_first = written.trim_start_matches('0');
    let digits = from_first.trim_end_matches('0');
    if digits.is_empty() {
        return Ok("0".to_owned());
    }
    if digits.len() > MAX_DIGITS {
        return Err(NumberError::TooPrecise);
    }

    // The value is 0.<digits> times ten to the power of `point`.
    let point = exponent + from_first.len() as i64 - fraction.len() as i64;
    let power = point - 1;
    let in_range = (LEAST_POWER..GREATEST_POWER).contains(&power)
        || (power == GREATEST_POWER && digits == "1");
    if !in_range {
        return Err(NumberError::OutOfRange);
    }

    let sign = if negative { "-" } else { "" };
    let places = usize::try_from(point.abs()).map_err(|_| NumberError::OutOfRange)?;
    Ok(if point <= 0 {
        format!("{sign}0.{}{digits}", "0".repeat(places))
    } else if places >= digits.len() {
        format!("{sign}{digits:0<places$}")
    } else {
        format!("{sign}{}.{}", &digits[..places], &digits[places..])
    })
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn parse_exponent(text: &str) -> Result<i64, NumberError> {
    let (negative, digits) = split_sign(text);
    if !is_digits(digits) {
        return Err(NumberError::NotANumber);
    }
    // Any exponent that overflows is as far out of range as the largest that does not.
    let size = i64::from(digits.parse().unwrap_or(u32::MAX));
    Ok(if negative { -size } else { size })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn a_number_in_range_is_accepted_and_written_plainly(
            text in "[+-]?[0-9]{1,18}(\\.[0-9]{0,18})?([eE][+-]?[0-9]{1,2})?",
        ) {
            let normal = normalise(&text).unwrap();
            prop_assert!(!normal.contains(['e', 'E', '+']) && !normal.ends_with('.'));
        }

        #[test]
        fn only_what_a_float_parser_reads_is_a_number(text in "[-+.0-9eE]{0,24}") {
            let result = normalise(&text);
            prop_assert_eq!(result != Err(NumberError::NotANumber), text.parse::<f64>().is_ok());
        }
    }
}
