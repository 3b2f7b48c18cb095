//! The built-in codecs, whose names and bytes are a stored format.

use hashidx::Codec;
use quickcheck::{Gen, QuickCheck, Testable};

use crate::support::bytes;

fn check(property: impl Testable) {
    QuickCheck::new().rng(Gen::from_size_and_seed(20, 19)).tests(500).quickcheck(property);
}

#[track_caller]
fn assert_stored<C: Codec>(input: C::Input<'_>, name: &str, stored: &[u8]) {
    assert_eq!((C::name().as_str(), &bytes::<C>(input)[..]), (name, stored));
    assert!(C::decode(stored).is_ok());
}

#[test]
fn names_and_bytes_never_change() {
    assert_stored::<u16>(0x0102, "u16", &[2, 1]);
    assert_stored::<i32>(-2, "i32", &[0xfe, 0xff, 0xff, 0xff]);
    assert_stored::<f32>(1.0, "f32", &[0, 0, 0x80, 0x3f]);
    assert_stored::<bool>(true, "bool", &[1]);
    assert_stored::<()>((), "()", &[]);
    assert_stored::<String>("é", "String", &[0xc3, 0xa9]);
    assert_stored::<Vec<u8>>(&[0, 255], "Vec<u8>", &[0, 255]);
    assert_stored::<[u8; 2]>(b"ab", "[u8; 2]", b"ab");
    assert_stored::<(u8, String)>((7, "ab"), "(u8, String)", b"\x07ab");
    assert_stored::<(String, u8)>(("ab", 7), "(String, u8)", b"\x02\0\0\0ab\x07");
    assert_stored::<((u8, bool), u8)>(((7, false), 8), "((u8, bool), u8)", &[7, 0, 8]);
    assert_stored::<((u8, String), u8)>(
        ((7, "a"), 8),
        "((u8, String), u8)",
        b"\x02\0\0\0\x07a\x08",
    );
}

type Mixed = (String, i128, (Vec<u8>, String), bool, (), u8, [u8; 2], Vec<u8>);

#[test]
fn any_tuple_reads_back_as_it_was() {
    fn property(text: String, number: i128, inner: (Vec<u8>, String), last: Vec<u8>) -> bool {
        let stored =
            bytes::<Mixed>((&text, number, (&inner.0, &inner.1), true, (), 7, b"xy", &last));
        Mixed::decode(&stored).unwrap() == (text, number, inner, true, (), 7, *b"xy", last)
    }
    check(property as fn(_, _, _, _) -> _);
}

#[test]
fn members_cannot_run_into_each_other() {
    assert_ne!(bytes::<(String, String)>(("ab", "c")), bytes::<(String, String)>(("a", "bc")));
}

#[test]
fn bytes_are_refused_unless_they_are_the_one_form_of_a_value() {
    type Pair = (Vec<u8>, bool, String);
    fn property(length: u8, rest: Vec<u8>) -> bool {
        let rest = rest.iter().map(|byte| byte & 0x81);
        let stored: Vec<_> = [length % 8, 0, 0, 0].into_iter().chain(rest).collect();
        Pair::decode(&stored).map_or(true, |(a, b, c)| bytes::<Pair>((&a, b, &c)) == stored)
    }
    check(property as fn(_, _) -> _);
    assert_eq!(u32::decode(&[1, 2]).unwrap_err().to_string(), "it has 2 bytes, not 4");
    assert!(bool::decode(&[2]).is_err() && <()>::decode(&[0]).is_err());
    assert!(<(String, u8)>::decode(&[255; 6]).is_err() && <(u8, u8)>::decode(&[1, 2, 3]).is_err());
}
