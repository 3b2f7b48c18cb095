//! `load`, and `dump` as its inverse.

use std::io::Write;

use hashidx::wal::LogOptions;
use hashidx::{IndexOptions, KEY_BYTES_MAX, Keys};
use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};

use crate::program::{Sandbox, in_utf16, numbered_lines, sorted, write};

#[test]
fn load_adds_from_a_file_or_standard_input() {
    let sandbox = Sandbox::new();
    write(&sandbox.path("rows.tsv"), "a\t1\nb\t2\n");
    let ran = sandbox.run("load deep/db rows.tsv").exits(0);
    assert_eq!((&*ran.out, &*ran.err), ("stored 2 entries\n", ""));
    sandbox.feed("load deep/db -", "a\t1\n").exits(0).says("stored 1 entry");
    sandbox.feed("load deep/db", "").exits(0).says("stored 0 entries");
    assert_eq!(sandbox.entries("deep/db"), sorted([("a", "1"), ("a", "1"), ("b", "2")]));
}

#[test]
fn line_ends_marks_and_blank_lines_change_nothing() {
    for text in [
        "a\t1\nZoë\t2",
        "a\t1\r\nZoë\t2\r\n",
        "a\t1\r\nZoë\t2\r",
        "a\t1\r\rZoë\t2\r",
        "\u{feff}a\t1\n\u{feff}Zoë\t2\n",
        "\u{feff}\r\n\na\t1\n \n\t\r\nZoë\t2\n\n",
    ] {
        let expected = sorted([("a", "1"), ("Zoë", "2")]);
        assert_eq!(Sandbox::loaded(text).entries("db"), expected, "{text:?}");
    }
}

#[test]
fn bytes_are_literal() {
    let sandbox = Sandbox::loaded(b" a \t\"x\"\ty\\n \n\xE9\0\t\0\r!\nk\t\n\tv\n");
    let expected: [(&[u8], &[u8]); 4] =
        [(b" a ", b"\"x\"\ty\\n "), (b"\xE9\0", b"\0\r!"), (b"k", b""), (b"", b"v")];
    assert_eq!(sandbox.entries("db"), sorted(expected));
}

#[test]
fn the_delimiter_is_any_text_that_can_separate() {
    let sandbox = Sandbox::new();
    sandbox.feed("load db --delimiter =>", "a\tb=>c=>d\n").exits(0);
    assert_eq!(sandbox.run("dump db -d ;").exits(0).out, "a\tb;c=>d\n");
    for bad in ["--delimiter=", "--delimiter=\n", "--hex -d a"] {
        sandbox.run(&format!("load other {bad}")).exits(2).says("delimiter");
    }
    assert!(!sandbox.path("other").exists());
}

#[test]
fn a_bad_line_stops_the_load_and_nothing_is_stored() {
    let oversized = format!("{}\tv", "k".repeat(KEY_BYTES_MAX + 1));
    for (option, line, cause) in [
        ("", "c,3", r#"no separator "\t" in "c,3""#),
        ("", &*oversized, "a key of 65537 bytes or more is past the limit of 65536"),
        (" --hex", "0\t00", "the key \"0\" is not"),
        (" --hex", "00\tzz", "the value \"zz\" is not"),
    ] {
        let sandbox = Sandbox::new();
        let ran = sandbox
            .feed(&format!("load db{option}"), format!("aa\t11\n\nbb\t22\n{line}\ncc\t33\n"));
        ran.exits(2).says("line 4").says(cause).says("nothing was stored");
        assert_eq!(sandbox.entries("db").len(), 0);
    }
}

#[test]
fn a_byte_order_mark_says_how_to_decode() {
    for text in in_utf16("a\t1\r\n語\t𝄞\r\n") {
        assert_eq!(Sandbox::loaded(text).entries("db"), sorted([("a", "1"), ("語", "𝄞")]));
    }
}

#[test]
fn what_dump_wrote_loads_under_any_name() {
    let sandbox = Sandbox::loaded(b"\"a\t\xE9,\"\n");
    let dump = sandbox.run("dump db -d ,").exits(0).bytes;
    for name in ["rows.tsv", "rows.txt", "rows.csv", "rows.jsonl"] {
        write(&sandbox.path(name), &dump);
    }
    write(&sandbox.path("plain.csv"), "a\t1\n");
    for refused in ["plain.csv", "plain.csv -d ::", "rows.csv -d ,", "rows.jsonl -d ,"] {
        sandbox.run(&format!("load other {refused}")).exits(2).says("--format lines");
    }
    for file in ["rows.tsv", "rows.txt", "rows.csv --format lines", "rows.jsonl --format lines"] {
        sandbox.run(&format!("load copy {file} -d , --replace")).exits(0).says("stored 1 entry");
        assert_eq!(sandbox.entries("copy"), sandbox.entries("db"));
    }
}

#[test]
fn an_option_that_the_format_would_ignore_is_refused() {
    let sandbox = Sandbox::loaded("a\t1\n");
    for (command, cause) in [
        ("load new --format lines --key a", "--key is for"),
        ("load new --format mdb --key a", "--key is for"),
        ("load new --format jsonl --no-header", "--no-header is for"),
        ("load new --format jsonl -d ,", "--delimiter is for"),
        ("load new --database a", "--database is for"),
        ("load new --value a", "--key <NAME>"),
        ("load new --key a --no-header", "cannot be used with"),
        ("load new --key a --hex", "--hex needs --value"),
        ("dump db --format jsonl -d ,", "--delimiter is for"),
    ] {
        sandbox.run(command).exits(2).says(cause);
    }
    assert!(!sandbox.path("new").exists());
}

#[test]
fn an_endless_key_is_refused_without_being_read() {
    let (ran, bytes) = Sandbox::new().flood("load db", "a\t1\n", "x");
    ran.exits(2).says("line 2").says("no separator").says("nothing was stored");
    assert!(bytes < 4 << 20, "it took {bytes} bytes");
}

#[test]
fn load_leaves_other_peoples_files_alone() {
    for name in ["notes.txt", "control", "log/today", "folder/file"] {
        let sandbox = Sandbox::new();
        write(&sandbox.path("db").join(name), "mine");
        let before = sandbox.files("db");
        sandbox.feed("load db", "a\t1\n").exits(2).says("holds other files");
        sandbox.run("remove db a").exits(2);
        assert_eq!(sandbox.files("db"), before, "{name}");
    }
}

/// With what a power cut at `io` leaves of a new store in `db`; `None` if there is no such I/O.
fn cut_short(io: Ios, seed: u64) -> Option<Sandbox> {
    let (sandbox, disk) = (Sandbox::new(), SimDisk::new(seed));
    disk.inject(io, Fault::PowerCut(Survivors::random()));
    let options = hashidx::store_options(0).file_system(disk.file_system()).background(false);
    let _store = options.log(LogOptions::new().segment_bytes(64 << 10)).open("/db");
    let disk = disk.has_crashed().then(|| disk.restart())?;
    for path in disk.files() {
        write(&sandbox.path(&path.to_str().unwrap()[1..]), disk.contents(&path).unwrap());
    }
    Some(sandbox)
}

/// With a store in `db` whose creation stopped when its first control file held `bytes`.
fn torn_control(bytes: &[u8]) -> Sandbox {
    let sandbox =
        cut_short(Ios::of(IoKind::Write).path_contains("control").path_lacks("log"), 1).unwrap();
    write(&sandbox.path("db/control"), bytes);
    sandbox
}

#[test]
fn load_finishes_a_creation_that_a_power_cut_interrupted() {
    let anywhere = (0..).map_while(|io| cut_short(Ios::changes().nth(io), io));
    for sandbox in anywhere.chain([&[0; 4096][..], b"dbpst"].map(torn_control)) {
        sandbox.feed("load db", "a\t1\n").exits(0);
        assert_eq!(sandbox.entries("db"), sorted([("a", "1")]));
    }
}

#[test]
fn load_takes_no_other_file_for_a_torn_control_file() {
    let zeros_first = [&[0; 512][..], b"mine"].concat();
    let among_own = |name: &str, bytes: &[u8]| {
        let sandbox = torn_control(b"dbpst");
        write(&sandbox.path("db").join(name), bytes);
        sandbox
    };
    let alone = |files: &[(&str, &[u8])]| {
        let sandbox = Sandbox::new();
        files.iter().for_each(|(name, bytes)| write(&sandbox.path("db").join(name), bytes));
        sandbox
    };
    let cases = [
        alone(&[("control", &zeros_first)]),
        alone(&[("control", b"dbpst")]),
        alone(&[("control", &zeros_first), ("control.copy", b"")]),
        alone(&[("control", &zeros_first), ("control.copy", b""), ("log/today", b"mine")]),
        alone(&[("control", &zeros_first), ("log/control.0", b"mine")]),
        alone(&[("control", b""), ("log/today", b"mine")]),
        alone(&[("control", b""), ("folder/file", b"mine")]),
        alone(&[("control", b""), ("empty", b"")]),
        alone(&[("control", &zeros_first), ("1.pages", b"mine")]),
        among_own("log/today", b"mine"),
        among_own("control", &zeros_first.repeat(10)),
        among_own("control.copy", &zeros_first),
        among_own("notes.txt", b"mine"),
    ];
    let changed = cases.iter().enumerate().filter(|(_, sandbox)| {
        let before = sandbox.files("db");
        sandbox.feed("load db", "a\t1\n").code != Some(2) || sandbox.files("db") != before
    });
    assert_eq!(changed.map(|(case, _)| case).collect::<Vec<_>>(), [0; 0]);
}

#[test]
fn a_mistyped_file_creates_no_index() {
    let sandbox = Sandbox::new();
    write(&sandbox.path("rows.tsv"), "a\t1\n");
    sandbox.run("load db missing.tsv").exits(2).says("cannot read missing.tsv");
    sandbox.run("load db .").exits(2).says("is a directory");
    sandbox.run("load rows.tsv").exits(2).says("is a file");
    assert!(!sandbox.path("db").exists());
}

#[test]
fn dump_refuses_what_would_load_differently_and_hex_carries_it() {
    let awkward: [(&[u8], &[u8]); 8] = [
        (b"a\tb", b"c"),
        (b"a\nb", b"c"),
        (b"a", b"b\nc"),
        (b"a", b"b\r"),
        (b"", b""),
        (b" ", b" "),
        (b"\xEF\xBB\xBFa", b"b"),
        (b"\xFF\xFEa", b"b"),
    ];
    for (key, value) in awkward {
        let sandbox = Sandbox::holding(&sorted([(key, value)]));
        assert_eq!(sandbox.run("dump db").exits(2).says("--hex").out, "");
        sandbox.feed("load copy --hex", sandbox.run("dump db --hex").exits(0).bytes).exits(0);
        assert_eq!(sandbox.entries("copy"), sorted([(key, value)]));
    }
}

#[test]
fn dump_refuses_a_key_that_runs_into_the_delimiter() {
    Sandbox::loaded("a:\tb\n").run("dump db -d ::").exits(2).says("--hex");
}

#[test]
fn a_dump_loads_back() {
    let sandbox = Sandbox::loaded(b"a\t1\na\t1\n\xE9\tb\tc\rd\nk\t\nz\0\t\0\n");
    sandbox.feed("load copy", sandbox.run("dump db").exits(0).bytes).exits(0);
    assert_eq!(sandbox.entries("copy"), sandbox.entries("db"));
}

#[test]
fn a_hash_only_index_answers_but_has_no_dump() {
    let sandbox = Sandbox::new();
    drop(sandbox.open("db", 0, IndexOptions::new().keys(Keys::HashOnly)));
    sandbox.feed("load db", "a\t1\n").exits(0);
    assert_eq!(sandbox.run("get db a").exits(0).out, "1\n");
    sandbox.run("dump db --hex").exits(2).says("hash-only");
}

#[test]
fn a_load_can_replace_or_insist_on_unique_keys() {
    let sandbox = Sandbox::loaded("a\t1\na\t2\nb\t1\n");
    sandbox.feed("load db --replace", "a\t3\nc\t1\nc\t2\n").exits(0);
    let entry = |key: &str, value: &str| (key.into(), value.into());
    assert_eq!(sandbox.entries("db"), [entry("a", "3"), entry("b", "1"), entry("c", "2")]);
    sandbox.feed("load db --unique", "b\t2\n").exits(2).says("\"b\" is present already");
    sandbox.feed("load db --unique", "d\t1\n").exits(0);
    sandbox.run("load db --unique --replace").exits(2);
    assert_eq!(sandbox.entries("db").len(), 4);
}

#[test]
fn large_values_go_through_lines_and_through_files() {
    let line = format!("doc\t{}\n", "text ".repeat(400_000));
    let sandbox = Sandbox::loaded(&line);
    assert!(sandbox.run("dump db").exits(0).out == line);

    let film = "frame\n\0".repeat(300_000);
    sandbox.feed("put db doc", &film).exits(0);
    assert!(sandbox.run("get db doc --raw").exits(0).out == film);
    sandbox.run("get db absent --raw").exits(1);
    sandbox.feed("load db", "doc\tanother\n").exits(0);
    sandbox.run("get db doc --raw").exits(2).says("2 values");

    sandbox.run("rename db films").exits(0);
    sandbox.run("check db").exits(2).says("films");
    sandbox.run("load db").exits(2).says("films");
    assert_eq!(sandbox.run("check db --index films").exits(0).out, "ok: 2 entries\n");
}

#[test]
fn a_killed_load_stores_all_lines_or_none() {
    const LINES: usize = 60_000;
    let (sandbox, lines) = (Sandbox::loaded("old\t1\n"), numbered_lines(LINES));
    write(&sandbox.path("rows.tsv"), &lines);
    let bytes_in = |name: &str| -> u64 {
        let files = std::fs::read_dir(sandbox.path(name)).unwrap().flatten();
        files.flat_map(|file| file.metadata()).map(|file| file.len()).sum()
    };
    let (before, small) = (sandbox.entries("db"), bytes_in("db"));
    sandbox.copy("db", "whole");
    sandbox.run("load whole rows.tsv").exits(0);
    let (after, growth) = (sandbox.entries("whole"), bytes_in("whole") - small);

    let mut reading = sandbox.spawn("load db");
    reading.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    reading.kill().unwrap();
    reading.wait().unwrap();
    assert_eq!(sandbox.entries("db"), before);

    // The data file grows only while the entries are stored.
    for grown in [1, growth / 2, growth] {
        let name = format!("db{grown}");
        sandbox.copy("db", &name);
        let mut storing = sandbox.spawn(&format!("load {name} rows.tsv"));
        while bytes_in(&name) < small + grown && storing.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        storing.kill().unwrap();
        storing.wait().unwrap();
        if sandbox.entries(&name) == before {
            sandbox.run(&format!("load {name} rows.tsv")).exits(0);
        }
        assert!(sandbox.entries(&name) == after, "killed after {grown} bytes");
    }
}
