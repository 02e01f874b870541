//! The names, types and values of the attributes that a sender attaches.

use crate::harness::*;

fn carrying(attributes: Value) -> Value {
    json!({"MessageAttributes": attributes})
}

fn numbered(count: usize) -> Value {
    (0..count).map(|n| (format!("a{n}"), string("v"))).collect()
}

on_both_protocols!(
    async fn legal_attributes_come_back_unchanged(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        for attributes in [
            numbered(10),
            json!({"a": string("lower"), "A": string("<upper>\r\n"), "x".repeat(256): string(" ")}),
            json!({"a.b-c_1": string("v"), "øßä": string("v")}),
            json!({"AWS": string("v"), "AWSx.y": string("v")}),
            json!({"png": typed("Binary.png", "AP/+AA=="), "int": typed("Number.int", "-7")}),
            json!({"a": typed("String.any thing.é<", "v")}),
            json!({"a": typed(&format!("String.{}", "x".repeat(249)), "v")}),
        ] {
            queue.send_with("m", carrying(attributes.clone())).await;
            assert_eq!(queue.receive_one().await["MessageAttributes"], attributes);
        }
    }

    async fn bad_names_are_refused(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let refused =
            async |name: &str| queue.refused_send(carrying(json!({name: string("v")}))).await;
        let about = |fault| invalid(format!("Message (user) attribute name {fault}."));
        let character = |hex| {
            invalid(format!(
                "Message (user) attribute name contains invalid non-alphanumeric character '#x{hex}'. \
                 You can use only alphanumeric characters, hyphens (-), underscores (_), or periods (.)."
            ))
        };
        let reserved = invalid(
            "You can't use message attribute names beginning with 'AWS.' or 'Amazon'. These \
             strings are reserved for internal use.",
        );
        for (name, expected) in [
            (&*"x".repeat(257), about("must be shorter than 256 bytes")),
            ("a§", character("A7")),
            ("a b", character("20")),
            ("a..b", about("must not have successive '.' characters")),
            (".a", about("must not begin with character '.'")),
            ("aWs.a", reserved.clone()),
            ("AMAZON.a", reserved),
        ] {
            assert_eq!(refused(name).await, expected);
        }
        for name in ["", "a."] {
            assert_eq!(refused(name).await.code, INVALID, "{name}");
        }
        let too_many =
            invalid("Number of message attributes [11] exceeds the allowed maximum [10].");
        assert_eq!(queue.refused_send(carrying(numbered(11))).await, too_many);
    }

    async fn bad_types_and_values_are_refused(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let refused = async |value| queue.refused_send(carrying(json!({"a": value}))).await;
        let about = |fault: &str| invalid(format!("Message (user) attribute 'a' {fault}."));
        let empty = |kind| about(&format!("must contain a non-empty value of type '{kind}'"));
        let bad_type = invalid(
            "The type of message (user) attribute 'a' is invalid. You must use only the following \
             supported type prefixes: Binary, Number, String.",
        );
        let digits = "1".repeat(39);
        for (value, expected) in [
            (string(""), empty("String")),
            (json!({"DataType": "String"}), empty("String")),
            (typed("Number", ""), empty("Number")),
            (typed("Binary", ""), empty("Binary")),
            (typed("string", "v"), bad_type.clone()),
            (typed("Stringy", "v"), bad_type),
            (
                json!({"DataType": "Binary", "StringValue": "v"}),
                about("with type 'Binary' must use field 'Binary'"),
            ),
            (
                json!({"DataType": "Number", "BinaryValue": "AA=="}),
                about("with type 'Number' must use field 'String'"),
            ),
            (
                typed("Number", &digits),
                about(&format!(
                    "number value [{digits}] must contain fewer than 38 precision digits"
                )),
            ),
        ] {
            assert_eq!(refused(value).await, expected);
        }
        for value in [
            string("a\0"),
            typed("String.\u{1}", "v"),
            typed(&format!("String.{}", "x".repeat(250)), "v"),
            json!({"StringValue": "v"}),
        ] {
            assert_eq!(refused(value).await.code, INVALID);
        }
        for list in ["StringListValues", "BinaryListValues"] {
            let code = refused(merged(string("v"), json!({list: ["AA=="]}))).await.code;
            assert_eq!(code, "AWS.SimpleQueueService.UnsupportedOperation");
        }
    }

    async fn empty_list_values_are_ignored(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let value = merged(string("v"), json!({"StringListValues": [], "BinaryListValues": []}));
        queue.send_with("m", carrying(json!({"a": value}))).await;
        assert_eq!(queue.receive_one().await["MessageAttributes"], json!({"a": string("v")}));
    }

    async fn numbers_come_back_normalised(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let most_digits = "9".repeat(38);
        for (sent, returned) in [
            ("1.50", "1.5"),
            ("3.0", "3"),
            ("-0.50", "-0.5"),
            ("0.000", "0"),
            ("-0", "0"),
            ("0e999", "0"),
            (".5", "0.5"),
            ("007", "7"),
            ("+100", "100"),
            ("1e3", "1000"),
            ("12.5E-3", "0.0125"),
            (&most_digits, &most_digits),
            ("1e126", &format!("1{}", "0".repeat(126))),
            ("1e-128", &format!("0.{}1", "0".repeat(127))),
        ] {
            queue.send_with("m", carrying(json!({"n": typed("Number.x", sent)}))).await;
            let message = queue.receive_one().await;
            assert_eq!(message["MessageAttributes"]["n"], typed("Number.x", returned), "{sent}");
        }
    }

    async fn numbers_must_be_decimals_of_a_sane_magnitude(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        let refused =
            async |n| queue.refused_send(carrying(json!({"n": typed("Number", n)}))).await;
        let no_number =
            invalid("Can't cast the value of message (user) attribute 'n' to a number.");
        for bad in ["x", ".", "-", "1e", "e1", "1.2.3", "--1", " 1", "0x10", "NaN", "1,5", "١"] {
            assert_eq!(refused(bad).await, no_number, "{bad}");
        }
        let (highest, lowest) = (format!("10e{}", i64::MAX), format!("0.01e{}", i64::MIN));
        for bad in ["1.1e126", "-1e127", "9e-129", "1e99999999999999999999", &highest, &lowest] {
            assert_eq!(refused(bad).await.code, INVALID, "{bad}");
        }
    }

    async fn a_type_has_256_bytes_at_most(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        for label in ["x".repeat(250), "é".repeat(125)] {
            let attribute = carrying(json!({"a": typed(&format!("String.{label}"), "v")}));
            let expected = invalid("Message (user) attribute type must be shorter than 256 bytes.");
            assert_eq!(queue.refused_send(attribute).await, expected);
        }
    }

    async fn no_value_is_reported_with_the_whole_type_and_a_misplaced_one_with_the_base(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        for (value, ending) in [
            (
                json!({"DataType": "String.custom"}),
                "must contain a non-empty value of type 'String.custom'.",
            ),
            (
                json!({"DataType": "String.custom", "BinaryValue": "AA=="}),
                "with type 'String' must use field 'String'.",
            ),
        ] {
            let message = queue.refused_send(carrying(json!({"a": value}))).await.message;
            assert!(message.ends_with(ending), "{message}");
        }
    }
);
