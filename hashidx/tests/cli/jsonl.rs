//! JSON Lines.

use crate::program::{Sandbox, binary_entries, in_utf16, loads, refuses, sorted, write};

const PICK: &str = "--key port --value berth";
const PORTS: &str = "{\"port\": \"Malm\\u00f6\", \"berth\": \"M2\", \"open\": true}\n\
                     {\"Berth\":\"P3\",\" PORT\":\"The \\\"Pool\\\"\"}\n";

#[test]
fn the_ways_to_save_the_lines_give_the_same_entries() {
    let expected = sorted([("Malmö", "M2"), ("The \"Pool\"", "P3")]);
    let texts = ["\n", "\r\n", "\r", " \n\n", "\n\u{feff}"].map(|end| PORTS.replace('\n', end));
    for text in texts.map(String::into_bytes).into_iter().chain(in_utf16(PORTS)) {
        assert_eq!(loads(PICK, &text), expected, "{}", text.escape_ascii());
    }
}

#[test]
fn the_name_of_the_file_implies_the_format() {
    let sandbox = Sandbox::new();
    for name in ["ports.jsonl", "PORTS.NDJSON"] {
        write(&sandbox.path(name), PORTS);
        let ran = sandbox.run(&format!("load db {name}")).exits(2);
        ran.says(r#"line 1: the fields are "port", "berth", "open""#).says("--key");
    }
    refuses("", PORTS).says("--format");
}

#[test]
fn what_is_no_string_keeps_its_json() {
    for (json, stored) in [
        ("12345678901234567890123.10e+2", "12345678901234567890123.10e+2"),
        ("null", "null"),
        (r#"[ 1.0, {"b" : "\u00e9 \" \/", "a": false} ]"#, r#"[1.0,{"b":"é \" /","a":false}]"#),
    ] {
        let line = format!(r#"{{"z": {json}, "port": 1.50, "berth": {json}}}"#);
        assert_eq!(loads(PICK, &line), sorted([("1.50", stored)]));
        let rest = format!(r#"{{"berth":{stored},"z":{stored}}}"#);
        assert_eq!(loads("--key port", &line), sorted([("1.50", &*rest)]));
    }
}

#[test]
fn a_bad_line_is_named() {
    let lines: [(&[u8], _); 9] = [
        (br#"{"port": "a"}"#, r#"no field "berth" among "port""#),
        (br#"{"port": null, "berth": 1}"#, "the key \"port\" is null"),
        (br#"{"port": 1, "port": 2, "berth": 1}"#, "fields 1 and 2 are both named"),
        (br#"{"port": 1, "berth": 1},"#, "bad JSON at column 24: trailing characters (nothing"),
        (br#"{"port": 1, "berth": "#, "bad JSON"),
        (br#"{"port": "\ud800", "berth": 1}"#, "surrogate"),
        (br#"[{"port": 1, "berth": 1}]"#, "jq -c '.[]'"),
        (b"{", "is not a JSON object on one line"),
        (b"{\"port\": \"Malm\xF6\", \"berth\": 1}", "save the file as UTF-8"),
    ];
    for (line, cause) in lines {
        refuses(PICK, [PORTS.as_bytes(), b"\r\n", line].concat()).says("line 4: ").says(cause);
    }
}

#[test]
fn an_endless_array_is_refused_without_being_read() {
    let (ran, bytes) = Sandbox::new().flood("load db --format jsonl", "[", "{},");
    ran.exits(2).says("line 1").says("array");
    assert!(bytes < 4 << 20, "it took {bytes} bytes");
}

#[test]
fn a_dump_is_text_where_it_can_be_and_says_where_it_is_not() {
    let sandbox = Sandbox::holding(&sorted([("é\t\"".as_bytes(), &b"\xFF"[..])]));
    let dump =
        |options: &str| sandbox.run(&format!("dump db --format jsonl{options}")).exits(0).out;
    assert_eq!(dump(""), "{\"key\":\"é\\t\\\"\",\"value_hex\":\"ff\"}\n");
    assert_eq!(dump(" --hex"), "{\"key_hex\":\"c3a90922\",\"value_hex\":\"ff\"}\n");
}

#[test]
fn a_dump_of_any_bytes_loads_back() {
    let awkward = ["", " ", "\u{feff}", "\u{fffd}", "\0", "\r\n", "null", "\u{2028}", "", "ff"];
    let entries = [binary_entries(400, 3), sorted(awkward.map(|text| (text, text)))].concat();
    let sandbox = Sandbox::holding(&entries);
    for options in ["--format jsonl", "--format jsonl --hex"] {
        let dump = sandbox.run(&format!("dump db {options}")).exits(0).bytes;
        assert!(loads(options, dump) == sorted(entries.clone()), "{options}");
    }
}
