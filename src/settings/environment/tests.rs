use std::os::unix::ffi::OsStringExt;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn accepted_procs() {
    for (text, expected) in [
        ("1", Some(Procs::Fixed(1))),
        (" 8\n", Some(Procs::Fixed(8))),
        ("1024", Some(Procs::Fixed(1024))),
        ("auto", Some(Procs::Auto)),
        (" AuTo ", Some(Procs::Auto)),
        ("", None),
        (" \t", None),
    ] {
        assert_eq!(parse_procs(text), Ok(expected), "{text:?}");
    }
}

#[test]
fn refused_procs() {
    let overflowing = "18446744073709551617";
    for text in ["0", "1025", "-1", "1.5", "1 2", "4k", "all", overflowing] {
        assert_eq!(parse_procs(text), Err(PROCS.invalid(text)));
    }
}

#[test]
fn accepted_stack_sizes() {
    for (text, expected) in [
        ("1048576", Some(1 << 20)),
        ("1", Some(1)),
        ("4096 B", Some(4096)),
        ("512k", Some(512 << 10)),
        (" 64 KB\n", Some(64 << 10)),
        ("0.1k", Some(103)),
        ("1 MiB", Some(1 << 20)),
        ("1.5m", Some(3 << 19)),
        ("2MB", Some(2 << 20)),
        ("1g", Some(1 << 30)),
        ("1073741824", Some(1 << 30)),
        ("", None),
        ("  ", None),
    ] {
        assert_eq!(parse_stack_size(text), Ok(expected), "{text:?}");
    }
}

#[test]
fn refused_stack_sizes() {
    let huge = "9".repeat(400) + "g";
    let out_of_range = ["0", "0.0k", "-1k", "1073741825", "1.001g", "1025m"];
    let overflowing = ["18446744073709551617", "17179869185g", &huge];
    let bad_number = ["k", ".k", "1.5", "1.2.3k", "1,5m", "1e3k", "inf", "1 0k"];
    let bad_unit = ["1t", "1kk", "1 k b", "1µ", "auto"];
    for text in [&out_of_range[..], &overflowing, &bad_number, &bad_unit].concat() {
        assert_eq!(parse_stack_size(text), Err(STACK_SIZE.invalid(text)));
    }
}

#[test]
fn messages_give_the_variable_its_value_and_the_cure() {
    assert_eq!(
        parse_procs("Many\n\x1b").unwrap_err().to_string(),
        r#"GOMAXPROCS is "Many\n\u{1b}", but must be a whole number from 1 to 1024, or `auto`"#
    );
    assert_eq!(
        parse_stack_size("2g").unwrap_err().to_string(),
        "GORO_STACK_SIZE is \"2g\", but must be a size above 0 and at most 1 GiB, \
         such as `1048576`, `512k` or `1.5 MiB`"
    );
}

#[test]
fn unset_is_empty_and_other_encodings_are_invalid() {
    assert_eq!(PROCS.decode(None), Ok(String::new()));
    let value = OsString::from_vec(b"4\xff".to_vec());
    let message = PROCS.decode(Some(value)).unwrap_err().to_string();
    assert!(message.starts_with(r#"GOMAXPROCS is "4\xFF""#), "{message}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_a_value_in_range_or_a_printable_message(
        text in "(?s).{0,12}|[0-9.]{1,22} ?[kmgKMG]?i?b?",
    ) {
        let count = parse_procs(&text).map(|procs| match procs {
            Some(Procs::Fixed(count)) => Some(count),
            _ => None,
        });
        let outcomes = [(count, MAX_PROCS), (parse_stack_size(&text), MAX_STACK_SIZE)];
        for (outcome, max) in outcomes {
            match outcome {
                Ok(value) => prop_assert!(value.is_none_or(|value| (1..=max).contains(&value))),
                Err(invalid) => prop_assert!(!invalid.to_string().contains(char::is_control)),
            }
        }
    }

    #[test]
    fn sizes_agree_with_integer_arithmetic(
        hundredths in 0..200_000_usize,
        (prefix, shift) in prop::sample::select(&[("k", 10), ("K", 10), ("m", 20), ("G", 30)]),
        suffix in "(i?[bB])? {0,2}",
        gap in " {0,2}",
    ) {
        let (whole, fraction) = (hundredths / 100, hundredths % 100);
        let text = format!("{gap}{whole}.{fraction:02}{gap}{prefix}{suffix}");
        let bytes = (hundredths << shift).div_ceil(100);
        let expected = (1..=MAX_STACK_SIZE).contains(&bytes).then_some(Some(bytes));
        prop_assert_eq!(parse_stack_size(&text).ok(), expected);
    }
}
