//! The dump format of LMDB and Berkeley DB, also through their own programs where those are
//! installed.

use std::fs;
use std::io::ErrorKind;
use std::process::{Command, Stdio};

use crate::program::{Entries, Ran, Sandbox, binary_entries, loads, refuses, sorted, write};

fn database(keywords: &str, items: &str) -> String {
    format!("VERSION=3\n{keywords}HEADER=END\n{items}DATA=END\n")
}

/// Runs another project's program in the sandbox; `None` if it is not installed.
fn tool(sandbox: &Sandbox, command: &str) -> Option<Ran> {
    let mut words = command.split(' ');
    let mut program = Command::new(words.next().unwrap());
    program.args(words).current_dir(sandbox.path("")).stdout(Stdio::piped()).stderr(Stdio::piped());
    match program.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            eprintln!("skipped, since it is not installed: {command}");
            None
        }
        child => Some(child.unwrap().into()),
    }
}

/// With `entries` in `db`, their dump in `dump`, and an empty directory `env`.
fn dumped(entries: &Entries, format: &str) -> Sandbox {
    let sandbox = Sandbox::holding(entries);
    write(&sandbox.path("dump"), sandbox.run(&format!("dump db --format {format}")).exits(0).bytes);
    fs::create_dir(sandbox.path("env")).unwrap();
    sandbox
}

/// Entries that LMDB cannot hold, each with the cause.
fn beyond_lmdb() -> [(Entries, &'static str); 6] {
    let long = &*"x".repeat(512);
    [
        (sorted([("", "1")]), "keys of 1 to 511 bytes"),
        (sorted([(long, "1")]), "keys of 1 to 511 bytes"),
        (sorted([("a", "1"), ("a", "2"), ("a", "2")]), "\"2\" twice"),
        (sorted([("a", ""), ("a", "1")]), "drop the empty value"),
        (sorted([("a", "1"), ("a", long)]), "values of up to 511 bytes"),
        (sorted([("a", "1"), ("a", "2"), ("b", long)]), "values of up to 511 bytes"),
    ]
}

#[test]
fn both_spellings_load_with_or_without_the_option() {
    let expected = sorted([(&b"a\\"[..], &b""[..]), (b"a\\", b"\0\t\xFF"), (b"DATA=END", b" =")]);
    for text in [
        database("type=btree\nmapsize=9\n", " 615c\n \n 615C\n 0009ff\n 444154413d454e44\n 203d\n"),
        database("format=print\n", " a\\\\\n \n a\\5c\n \\00\t\\ff\n DATA=END\n  =\n"),
    ] {
        for options in ["", "--format mdb", "--format bdb --hex"] {
            assert_eq!(loads(options, &text), expected);
        }
        assert_eq!(loads("", text.replace('\n', "\r\n") + "\r\n"), expected);
        refuses("-d =", &text).says("no separator").says("--format");
    }
}

#[test]
fn a_literal_line_is_never_taken_for_a_dump() {
    for (key, value) in [("", "VERSION=3"), ("VERSION=3", ""), ("VERSION=3\r", "1")] {
        assert_eq!(loads("", format!("{key}\t{value}\n")), sorted([(key, value)]));
    }
}

#[test]
fn a_dump_that_is_cut_anywhere_stores_nothing() {
    let text = database("", " 61\n 3132\n");
    for end in 0..text.len() - 1 {
        refuses("--format mdb", &text[..end]);
    }
    refuses("", text.replace("DATA=END\n", "")).says("cut short");
}

#[test]
fn a_bad_line_is_named() {
    for (keywords, items, cause) in [
        ("format=octal\n", "", "line 2: the format \"octal\""),
        ("type=recno\n", " 61\n 62\n", "line 3: the dump has values without keys"),
        ("", " 61\n 6\n", "line 4: the value \"6\" is not"),
        ("", " 61\n\n 62\n", "line 4: \"\" is no key or value"),
        ("", " 61\n", "line 4: the key \"a\" has no value"),
        ("format=print\n", " a\n C:\\temp\n", "line 5: the value \"C:\\\\temp\" has a stray"),
    ] {
        refuses("", database(keywords, items)).says(cause);
    }
}

#[test]
fn one_of_several_databases_is_picked_by_name() {
    let text = database("format=print\ndatabase=old\n", " a\n 1\n")
        + &database("database=new\n", " 62\n 32\n");
    refuses("", &text).says("--database").says(r#""old", "new""#);
    assert_eq!(loads("--database old", &text), sorted([("a", "1")]));
    assert_eq!(loads("--database new", &text), sorted([("b", "2")]));
    refuses("--database other", &text).says(r#"no database "other" among "old", "new""#);
}

#[test]
fn a_dump_for_lmdb_refuses_what_lmdb_would_lose_before_it_writes() {
    for (entries, cause) in beyond_lmdb() {
        let sandbox = Sandbox::holding(&entries);
        assert_eq!(sandbox.run("dump db --format mdb").exits(2).says(cause).out, "");
        assert_eq!(loads("", sandbox.run("dump db --format bdb").exits(0).bytes), entries);
    }
}

#[test]
fn binary_entries_come_back_through_lmdb() {
    let longest = (vec![0xFF; 511], vec![0; 511]);
    let many = (0..3000u32).map(|value| (b"many".to_vec(), value.to_le_bytes().to_vec()));
    let with_duplicates = binary_entries(4000, 511).into_iter().chain(many).chain([longest]);
    let large = (0..20).map(|key| (vec![key], vec![key; usize::from(key) * 10_000]));
    for entries in [sorted(with_duplicates), sorted(large), Vec::new()] {
        let sandbox = dumped(&entries, "mdb");
        assert!(loads("", fs::read(sandbox.path("dump")).unwrap()) == entries);
        let Some(loaded) = tool(&sandbox, "mdb_load -f dump env") else { continue };
        assert_eq!(loaded.exits(0).err, "");
        assert!(loads("", tool(&sandbox, "mdb_dump env").unwrap().exits(0).bytes) == entries);
    }
}

#[test]
fn binary_entries_come_back_through_berkeley_db() {
    let awkward = beyond_lmdb().into_iter().flat_map(|(entries, _)| entries);
    let entries = sorted(binary_entries(1000, 600).into_iter().chain(awkward));
    let sandbox = dumped(&entries, "bdb");
    // It would keep one value of each key.
    if let Some(loaded) = tool(&sandbox, "mdb_load -f dump env") {
        loaded.exits(1).says("unsupported type");
    }
    let Some(loaded) = tool(&sandbox, "db_load -f dump file") else { return };
    assert_eq!(loaded.exits(0).err, "");
    for command in ["db_dump file", "db_dump -p file"] {
        assert!(loads("", tool(&sandbox, command).unwrap().exits(0).bytes) == entries, "{command}");
    }
}
