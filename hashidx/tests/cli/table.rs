//! `load` of CSV and TSV tables.

use crate::program::{Entries, Sandbox, in_utf16, loads, refuses, sorted, write};

const PICK: &str = "--key port --value berth";
const PORTS: &str = "port,berth\n\"Cork, Cobh\",C1\nMalmö,M2\n\"The \"\"Pool\"\"\",P3\nMalmö,M4\n";

fn ports() -> Entries {
    sorted([("Cork, Cobh", "C1"), ("Malmö", "M2"), ("The \"Pool\"", "P3"), ("Malmö", "M4")])
}

/// `PORTS` with another separator, which leaves the comma in need of no quotes.
fn separated_by(separator: &str) -> String {
    PORTS.replace(',', separator).replace(&format!("\"Cork{separator} Cobh\""), "Cork, Cobh")
}

#[test]
fn the_ways_to_save_a_table_give_the_same_entries() {
    let (header, body) = PORTS.split_once('\n').unwrap();
    let texts = [
        PORTS.to_owned(),
        PORTS.trim_end().to_owned(),
        PORTS.replace('\n', "\r\n"),
        PORTS.replace('\n', "\r"),
        PORTS.replace('\n', "\n\n , \n"),
        PORTS.replace('\n', ",,\n"),
        format!("{header}\n{}", body.replace('\n', ",\n")),
        PORTS.lines().map(|line| format!(",{line}\n")).collect(),
        separated_by(";"),
        separated_by("\t"),
        separated_by("|"),
        format!("sep=;\r\n{}", separated_by(";")),
        format!("sep=:\n{}", separated_by(":")),
        format!("\u{feff}\"port\",\"berth\"\n{body}"),
        format!(" PORT,Berth\u{a0}\n{body}"),
        format!("Port,\n\"All\" ports; May\n,\n{PORTS},\n"),
        format!("{header}\n----,-----\n{body}"),
        format!("port, berth\n{}", body.replace(",C", ", C").replace(",M", ", M")),
        PORTS.replace("P3\n", "P3\n\u{feff}\"Port\",\"Berth\"\n"),
    ];
    for text in texts.map(String::into_bytes).into_iter().chain(in_utf16(&separated_by("\t"))) {
        for options in [PICK, "--key Port"] {
            assert_eq!(loads(options, &text), ports(), "{}", text.escape_ascii());
        }
    }
}

#[test]
fn any_cells_come_back_with_any_separator_quoting_and_line_end() {
    let mut random = fastrand::Rng::with_seed(1);
    for (separator, ending) in [(b',', "\n"), (b';', "\r\n"), (b'\t', "\r"), (b'|', "\n")] {
        let mut cell = || -> String {
            let piece = |_| random.choice([",", ";", "\t", "|", "\"", "\n", " ", "é"]).unwrap();
            (0..4).map(piece).chain(["x"]).collect()
        };
        let entries: Vec<_> = (0..300).map(|_| (cell(), cell())).collect();
        let mut table = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        table.write_record(["berth", "other", "port"]).unwrap();
        entries.iter().for_each(|(key, value)| table.write_record([value, "", key]).unwrap());
        let text = String::from_utf8(table.into_inner().unwrap()).unwrap().replace('\n', ending);
        let quotes = if separator == b'\t' { " --quotes true" } else { "" };
        let loaded = loads(&format!("{PICK}{quotes}"), text);
        assert_eq!(loaded, sorted(entries), "{}", separator as char);
    }
}

#[test]
fn the_rest_of_the_row_is_csv_however_the_file_spells_it() {
    for text in [
        "a,port,b,c\n\"1,5\",Cork,\"say \"\"hi\"\"\",\n",
        "a;port;b;c;\n1,5;\"Cork\";say \"hi\";\"\";\n",
    ] {
        assert_eq!(loads("--key port", text), sorted([("Cork", "\"1,5\",\"say \"\"hi\"\"\",")]));
    }
    assert_eq!(loads("--key berth", "port,berth\n\"a,b\",1\n"), sorted([("1", "a,b")]));
    assert_eq!(loads("--key port", "port\nCork\n"), sorted([("Cork", "")]));
    refuses("--key port", ",port,berth\n0,Cork,C1\n").says("column 1 has no name");
}

#[test]
fn a_table_without_a_choice_lists_its_columns() {
    let sandbox = Sandbox::new();
    write(&sandbox.path("PORTS.CSV"), format!("Ports;\n{}", separated_by(";")));
    let ran = sandbox.run("load db PORTS.CSV").exits(2);
    ran.says(r#"the columns in line 2 are "port", "berth""#).says("--key").says("--no-header");
    assert!(!sandbox.path("db").exists());
    refuses("--key port --value pier", PORTS).says("\"pier\"").says(r#""port", "berth""#);
}

#[test]
fn a_bad_row_names_its_line_as_an_editor_counts() {
    for ending in ["\n", "\r\n", "\r"] {
        for (row, cause) in [
            ("Oslo", "ends before column \"berth\""),
            ("Oslo,O1", "ends before column \"note\""),
            ("Oslo, Aker,O1,new", "\"new\" is past the header's last column"),
            ("Oslo, Aker,O1,", "the rows above have 3 cells, and this one 4"),
            (" ,O1,", "the key, in column \"port\", is empty"),
            ("Oslo,O1,\"new", "is not closed"),
            ("Oslo,\"O1,\nBergen,\"B1\",", "is not closed"),
            ("\"Old\" Oslo,O1,", "is not closed"),
            ("Oslo, \"O1\",", "a space comes before the opening quote"),
            ("berth,port,note", "a header with other columns"),
            ("Osl\u{fffd},O1,", "U+FFFD"),
        ] {
            let text =
                format!("Ports\n\nport,berth,note\nCork,C1,\"two\n\nlines\"\n\n{row}\nRiga,R1,\n");
            refuses(PICK, text.replace('\n', ending)).says("input, line 8: ").says(cause);
        }
    }
}

#[test]
fn what_is_not_text_is_refused_with_the_cure() {
    refuses(PICK, b"port,berth\nCork,C1\nMalm\xF6,M2\n")
        .says("line 3")
        .says("save the file as UTF-8");
    let [mut wide, _] = in_utf16(PORTS);
    for options in [PICK, "--no-header"] {
        refuses(options, &wide[2..]).says("line 1").says("save the file as UTF-8");
    }
    wide.extend(b"\x00\xD8,\0x\0");
    refuses(PICK, wide).says("line 6").says("U+FFFD");
}

#[test]
fn a_name_picks_one_column() {
    assert_eq!(loads("--key ID --value id", "id,ID\n1,2\n"), sorted([("2", "1")]));
    assert_eq!(loads("--key STRASSE --value n", "x,straße,x,n\n1,2,3,4\n"), sorted([("2", "4")]));
    refuses("--key id", "id,x,id\n1,2,3\n").says("line 1: columns 1 and 3 are both named \"id\"");
    assert_eq!(loads("--key word", "word,count\nword,7\n"), sorted([("word", "7")]));
}

#[test]
fn without_a_header_the_first_two_columns_count() {
    for text in [PORTS.to_owned(), separated_by(";"), separated_by("\t")] {
        assert_eq!(loads("--no-header", text.split_once('\n').unwrap().1), ports(), "{text}");
    }
    assert_eq!(loads("--no-header", "a, 1\nb, 2\n"), sorted([("a", "1"), ("b", "2")]));
    assert_eq!(loads("--no-header", "a,\" 1\"\nb, 2\n"), sorted([("a", " 1"), ("b", " 2")]));
    let decimals = "a;1,5;x\nb;2,5;\n";
    refuses("--no-header", decimals).says(r#"the separator could be "," or ";""#);
    let expected = sorted([("a", "1,5"), ("b", "2,5")]);
    assert_eq!(loads("--no-header -d ;", decimals), expected);
    assert_eq!(loads("--no-header", format!("sep=;\n{decimals}")), expected);
    assert_eq!(loads("--no-header --format tsv", decimals.replace(';', "\t")), expected);
    refuses("--no-header", "a,1\nb, c,2\n")
        .says("line 2: the first row has 2 cells, and this one 3");
    refuses("--no-header", "a\nb\n").says("one column");
}

#[test]
fn a_title_with_the_name_of_the_key_is_not_taken_for_the_header() {
    for title in ["Berths by,Port\n", "Port,all\n,\n"] {
        refuses("--key port", format!("{title}{PORTS}")).says("the header could be line 1 or line");
        assert_eq!(loads(PICK, format!("{title}{PORTS}")), ports());
        let wider = format!("{title}port,berth,depth\nCork,C1,9\n");
        assert_eq!(loads("--key port", wider), sorted([("Cork", "C1,9")]));
    }
}

#[test]
fn the_title_of_a_second_table_is_not_stored() {
    refuses(PICK, format!("May,\n{PORTS}June,\n{PORTS}")).says("line 8: the header repeats");
}

#[test]
fn a_markdown_table_loads_without_its_rule() {
    let table = "| port | berth |\n|:-----|------:|\n| Cork | C1 |\n| -- | -- |\n";
    assert_eq!(loads(PICK, table), sorted([("Cork", "C1"), ("--", "--")]));
}

#[test]
fn quotes_in_an_unquoted_tsv_never_join_its_rows_silently() {
    let dittos = "port\tberth\nCork\t\"\nOslo\t\"\n";
    refuses(PICK, dittos).says("line 2: quotes join lines").says("--quotes false");
    let with = |quotes, text| loads(&format!("{PICK} --quotes {quotes}"), text);
    assert_eq!(with(false, dittos), sorted([("Cork", "\""), ("Oslo", "\"")]));
    assert_eq!(with(true, dittos), sorted([("Cork", "\nOslo\t")]));

    let speech = "port\tberth\n\"Old\" Oslo\tO1\n";
    refuses(PICK, speech).says("--quotes false");
    assert_eq!(with(false, speech), sorted([("\"Old\" Oslo", "O1")]));
}

#[test]
fn rows_may_end_early_on_request() {
    let ragged = "port,berth,closed\nCork,C1\nOslo,O1,1990\nRiga\n";
    refuses(PICK, ragged).says("line 2: the row \"Cork,C1\" ends before").says("--short-rows");
    let expected = sorted([("Cork", "C1,"), ("Oslo", "O1,1990"), ("Riga", ",")]);
    assert_eq!(loads("--key port --short-rows", ragged), expected);
}

#[test]
fn the_name_of_a_tsv_file_settles_a_tie_of_separators() {
    let sandbox = Sandbox::new();
    write(&sandbox.path("depths.tsv"), "Cork\t9,5\n");
    sandbox.run("load db depths.tsv --no-header").exits(0);
    assert_eq!(sandbox.entries("db"), sorted([("Cork", "9,5")]));
}

#[test]
fn a_json_array_is_not_taken_for_a_table() {
    for array in ["[{\"port\":\"Cork\",\"berth\":1}]", "[\n  {\n    \"port\": \"Cork\"\n  }\n]"] {
        refuses(PICK, array).says("line 1").says("jq -c '.[]'");
    }
}

#[test]
fn hex_replace_and_unique_work_on_tables() {
    assert_eq!(loads("--key k --value v --hex", "k,v\n61,0a\n"), sorted([("a", "\n")]));
    refuses("--no-header --hex", "61,62\n61,zz\n").says("line 2").says("hexadecimal");
    assert_eq!(loads("--key k --replace", "k,v\na,1\na,2\n"), sorted([("a", "2")]));
    refuses("--key port --unique", PORTS).says("\"Malm").says("present already");
}

#[test]
fn a_table_goes_on_past_the_start_that_was_sampled() {
    let rows: Vec<_> = (0..4000).map(|row| (row.to_string(), format!("{row:300}\n;"))).collect();
    let text: String = rows.iter().map(|(key, value)| format!("{key},\"{value}\"\r\n")).collect();
    assert!(loads("--no-header", &text) == sorted(rows));
    refuses("--key k", format!("k,v\r\n{text}short")).says("line 8002");
}

#[test]
fn endless_input_is_refused_at_the_limits() {
    let (ran, bytes) = Sandbox::new().flood("load db --key k", "", "no,header\n");
    ran.exits(2).says("first 1000 rows");
    assert!(bytes < 4 << 20, "it took {bytes} bytes");
    let filler = format!("b,{:1000}\n", 2);
    let (ran, bytes) = Sandbox::new().flood("load db --key k", "k,v\na,\"1\n", &filler);
    ran.exits(2).says("line 2: the row has more than").says("not closed");
    assert!(bytes < 70 << 20, "it took {bytes} bytes");
}
