//! The commands that work on an index that exists.

use std::io::Read;

use hashidx::{IndexOptions, TypedIndex};
use serde_json::Value;

use crate::program::{Ran, Sandbox, numbered_lines, sorted, write};

const READERS: [&str; 6] =
    ["get db a", "dump db", "stats db", "check db", "log db", "backup db copy"];

fn stat(sandbox: &Sandbox, name: &str) -> u64 {
    let stats: Value = serde_json::from_str(&sandbox.run("stats db --json").exits(0).out).unwrap();
    stats[name].as_u64().unwrap()
}

#[test]
fn get_prints_a_value_a_line() {
    let sandbox = Sandbox::loaded("a\t1\na\t2\n-5\tx\n--k\ty\n");
    assert_eq!(sandbox.run("get db a").exits(0).sorted_lines(), ["1", "2"]);
    assert_eq!(sandbox.run("get db --hex 61").exits(0).sorted_lines(), ["31", "32"]);
    assert_eq!(sandbox.run("get db -5").exits(0).out, "x\n");
    assert_eq!(sandbox.run("get db -- --k").exits(0).out, "y\n");
    assert_eq!(sandbox.run("get db b").exits(1).out, "");
    sandbox.run("get db --hex xy").exits(2).says("hexadecimal");
    sandbox.feed("load db --hex", "62\t0a\n").exits(0);
    sandbox.run("get db b").exits(2).says("--hex");
}

#[test]
fn put_replaces_a_keys_values_and_a_mistyped_file_changes_nothing() {
    let sandbox = Sandbox::loaded("a\t1\na\t2\n");
    write(&sandbox.path("photo"), b"\xFF\xFE\r\n");
    sandbox.run("put db a photo").exits(0).says("removed 2 entries");
    for dir in ["db", "new"] {
        let ran = sandbox.run(&format!("put {dir} a foto")).exits(2);
        ran.says("cannot read foto").says("printf VALUE | hashidx put");
    }
    sandbox.run("put db a .").exits(2).says("is a directory");
    assert_eq!(sandbox.entries("db"), sorted([(&b"a"[..], &b"\xFF\xFE\r\n"[..])]));
    assert!(!sandbox.path("new").exists());
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let ran = Sandbox::new().run(&format!("completions {shell}")).exits(0);
        ran.says("salvage").says("no-header");
    }
}

#[test]
fn remove_takes_a_key_or_one_value() {
    let sandbox = Sandbox::loaded("a\t1\na\t1\na\t2\nb\t3\nb\t4\n");
    sandbox.run("remove db a 1").exits(0).says("removed 1 entry");
    sandbox.run("remove db --hex 62").exits(0).says("removed 2 entries");
    sandbox.run("remove db a 9").exits(1);
    sandbox.run("remove db b").exits(1);
    assert_eq!(sandbox.entries("db"), sorted([("a", "1"), ("a", "2")]));
}

#[test]
fn stats_gives_the_cache_hit_rate_in_both_forms() {
    let sandbox = Sandbox::loaded("a\t1\n");
    sandbox.run("stats db --json").exits(0).says("cache_hit_rate");
    let out = sandbox.run("stats db").exits(0).out;
    assert!(out.lines().any(|row| row.starts_with("cache hit rate  ") && row.ends_with('%')));
}

#[test]
fn stats_names_the_types_of_a_typed_index() {
    let sandbox = Sandbox::new();
    TypedIndex::<String, u64>::open(sandbox.path("db")).unwrap().close().unwrap();
    sandbox.run("stats db").exits(0).says("types           <String, u64>");
    sandbox.run("stats db --json").exits(0).says("\"value_type\": \"u64\"");
}

#[test]
fn only_load_creates_an_index() {
    let sandbox = Sandbox::new();
    for command in READERS.into_iter().chain(["remove db a", "vacuum db", "salvage db copy"]) {
        sandbox.run(command).exits(2).says("no index in db");
        assert!(!sandbox.path("db").exists() && !sandbox.path("copy").exists(), "{command}");
    }
    sandbox.run("get db").exits(2).says("Usage");
}

#[test]
fn readers_change_nothing() {
    let sandbox = Sandbox::loaded("a\t1\n");
    let before = sandbox.files("db");
    for command in READERS {
        sandbox.run(command).exits(0);
        assert!(sandbox.files("db") == before, "{command}");
    }
}

#[test]
fn readers_work_on_an_index_that_was_not_closed() {
    let answers =
        ["unwritten", "a\tunwritten", "entries         1", "ok: 1 entry", "insert", "1 entry"];
    for (command, answer) in READERS.into_iter().zip(answers) {
        let sandbox = Sandbox::new();
        let index = sandbox.open("living", 1 << 20, IndexOptions::new());
        index.insert(b"a", b"unwritten").unwrap();
        sandbox.copy("living", "db");
        sandbox.run(command).exits(0).says(answer);
    }
}

#[test]
fn an_index_that_a_writer_has_open_is_refused() {
    let sandbox = Sandbox::new();
    let _writer = sandbox.open("db", 0, IndexOptions::new());
    for command in READERS.into_iter().chain(["load db", "remove db a", "salvage db copy"]) {
        sandbox.run(command).exits(2).says("in use");
    }
}

#[test]
fn one_of_several_indexes_is_picked_by_name() {
    let sandbox = Sandbox::new();
    sandbox.feed("load db --index names", "a\t1\n").exits(0);
    sandbox.run("get db a").exits(2).says(r#"--index picks one of ["names"]"#);
    assert_eq!(sandbox.run("get db a --index names").exits(0).out, "1\n");
}

#[test]
fn a_closed_pipe_is_quiet() {
    let sandbox = Sandbox::loaded(numbered_lines(30_000));
    let mut child = sandbox.spawn("dump db");
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(Ran::from(child).exits(0).err, "");
}

#[test]
fn vacuum_keeps_reserved_buckets_and_compaction_returns_them() {
    let sandbox = Sandbox::loaded(numbered_lines(1));
    let index = sandbox.open("db", 8 << 20, IndexOptions::new());
    index.reserve(20_000, 20).unwrap();
    index.close().unwrap();
    let pages = stat(&sandbox, "pages");
    sandbox.run("vacuum db").exits(0);
    assert_eq!(stat(&sandbox, "pages"), pages);
    sandbox.run("vacuum db --compact").exits(0);
    assert!(stat(&sandbox, "pages") < pages / 10);
    assert_eq!(sandbox.entries("db"), sorted([("key 0", "value 0")]));
}

#[test]
fn a_backup_is_an_index_and_overwrites_nothing() {
    let sandbox = Sandbox::loaded(numbered_lines(1000));
    sandbox.run("backup db copy").exits(0).says("1000 entries");
    assert_eq!(sandbox.entries("copy"), sandbox.entries("db"));
    write(&sandbox.path("mine/notes"), "mine");
    for taken in ["copy", "mine", "db"] {
        sandbox.run(&format!("backup db {taken}")).exits(2).says("holds other files");
    }
}

#[test]
fn the_bytes_by_kind_add_up_to_the_records() {
    let sandbox = Sandbox::new();
    let index = sandbox.open("living", 1 << 20, IndexOptions::new());
    (0..5u8).for_each(|key| _ = index.insert(&[key], b"value").unwrap());
    sandbox.copy("living", "db");
    let column = |out: &str, at: usize| -> Vec<u64> {
        let field = |line: &str| line.split_whitespace().nth(at).unwrap().parse().unwrap();
        out.lines().skip(1).map(field).collect()
    };
    let records = sandbox.run("log db").exits(0).out;
    assert_eq!(records.matches(" insert(").count(), 5);
    let mut kinds = column(&sandbox.run("log db --by-kind").exits(0).says("insert").out, 2);
    let total = kinds.pop().unwrap();
    assert_eq!((kinds.iter().sum(), column(&records, 1).iter().sum()), (total, total));
}
