use super::*;

/// The findings for files under `src`.
fn check(files: &[(&str, &str)]) -> Vec<String> {
    let files = files.iter().map(|&(name, text)| (Path::new("src").join(name), text.to_owned()));
    findings(&files.collect()).unwrap()
}

/// The first line of each finding for a crate of one file.
fn circles(text: &str) -> Vec<String> {
    let headline =
        |finding: &String| finding.lines().next().unwrap().replace("src/lib.rs: circle in ", "");
    check(&[("lib.rs", text)]).iter().map(headline).collect()
}

/// `b` imports `a`, whose code is given.
fn with_a(code: &str) -> Vec<String> {
    circles(&format!(
        "pub use b::{{B, run}};
         pub use b::deep::*;
         mod a {{ pub struct A; {code} }}
         mod b {{
             use crate::a::A;
             pub struct B;
             pub fn run() {{}}
             pub mod deep {{ pub struct Deep; }}
             define!(Generated);
         }}"
    ))
}

#[test]
fn a_circle_is_shown_once_with_a_place_for_each_edge() {
    let found = check(&[
        ("lib.rs", "mod a; mod b; #[path = \"other.rs\"] mod c;"),
        ("a.rs", "use crate::b::B;\npub struct A;"),
        ("b/mod.rs", "mod inner;\npub use inner::B;"),
        ("b/inner.rs", "\npub struct B(crate::c::C);"),
        ("other.rs", "pub struct C;\n\nuse super::a::A;"),
    ]);
    let expected = "src/lib.rs: circle in `crate`: a -> b -> c -> a
    a -> b: src/a.rs:1: crate::b::B
    b -> c: src/b/inner.rs:2: crate::c::C
    c -> a: src/other.rs:3: super::a::A";
    assert_eq!(found, [expected]);
}

#[test]
fn every_way_to_name_an_item_is_an_import() {
    for code in [
        "use crate::b::B;",
        "use crate::{b::{B as Other}};",
        "use crate::B;",
        "use crate::Deep;",
        "use crate::b::Generated;",
        "use crate::b::*;",
        "use crate::*; fn f(_: B) {}",
        "pub use crate::b::B;",
        "use crate::b::{self as other}; fn f() { other::run() }",
        "fn f() { use super::b::B; }",
        "fn f() -> Vec<super::B> {}",
        "fn f() { assert!(matches!(x, crate::b::B::Variant)) }",
        "macro_rules! m { () => { $crate::run() } }",
        "#[arg(default = crate::run())] struct S;",
        "#[cfg(not(test))] use crate::B;",
        "#[cfg(any(test, unix))] mod inner { use crate::B; }",
    ] {
        assert_eq!(with_a(code), ["`crate`: a -> b -> a"], "{code}");
    }
}

#[test]
fn tests_docs_and_other_crates_are_no_imports() {
    for code in [
        "#[cfg(test)] mod tests { use crate::B; }",
        "#[cfg(all(test, unix))] mod in_a_file;",
        "#[cfg(doc)] use crate::B;",
        "#[doc = \"[crate::B]\"] struct S;",
        "use other::b::B;",
        "pub(in crate::b) struct S;",
    ] {
        assert_eq!(with_a(code), [""; 0], "{code}");
    }
}

#[test]
fn a_modules_own_items_are_one_more_child() {
    let with_parent = |code: &str| {
        circles(&format!(
            "mod p {{
                 pub use open::open;
                 struct Own;
                 mod open {{ pub fn open(_: super::Own) {{}} }}
                 {code}
             }}"
        ))
    };
    for code in ["", "fn f(open: u8) -> u8 { open }", "fn f() { assert!(self.open) }"] {
        assert_eq!(with_parent(code), [""; 0], "{code}");
    }
    for code in ["fn f() { open() }", "fn f() { self::open::open() }"] {
        assert_eq!(with_parent(code), ["`crate::p`: (own items) -> open -> (own items)"], "{code}");
    }
}

#[test]
fn globs_that_import_each_other_are_a_circle() {
    let text = "mod a { use crate::b::*; fn f(_: Unknown) {} } mod b { use crate::a::*; }";
    assert_eq!(circles(text), ["`crate`: a -> b -> a"]);
}

#[test]
fn an_inherent_impl_stays_in_the_folder_of_its_type() {
    let found = check(&[
        ("lib.rs", "mod a; mod b; pub use a::A;"),
        ("a/mod.rs", "mod near; pub struct A<T>(T);"),
        ("a/near.rs", "impl super::A<u8> {}"),
        ("b.rs", "use crate::A;\nimpl<T> Clone for A<T> {}\nimpl<T> A<T> {}"),
    ]);
    let expected = "src/lib.rs: `impl A` is outside the folder of its type, which is in \
                    `crate::a`\n    src/b.rs:3";
    assert_eq!(found, [expected]);
}

#[test]
fn an_inherent_impl_in_a_neighbouring_inner_folder_is_reported() {
    let found = check(&[
        ("lib.rs", "mod a;"),
        ("a/mod.rs", "mod b; mod c;"),
        ("a/b/mod.rs", "pub struct B;"),
        ("a/c/mod.rs", "mod d;"),
        ("a/c/d.rs", "impl crate::a::b::B {}"),
    ]);
    assert!(matches!(&found[..], [one] if one.ends_with("src/a/c/d.rs:1")), "{found:?}");
}

#[test]
fn one_run_reports_every_library_and_program() {
    let text = "mod a { use crate::b::B; } mod b { use crate::a::A; }";
    let roots = ["lib.rs", "main.rs", "bin/one.rs", "bin/two/main.rs"];
    assert_eq!(check(&roots.map(|root| (root, text))).len(), roots.len());
}
