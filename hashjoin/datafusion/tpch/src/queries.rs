//! The generator's query templates, filled in.

use std::ops::RangeInclusive;

/// The numbers of the queries.
pub const QUERIES: RangeInclusive<usize> = 1..=22;

/// The specification's validation parameters, for each query.
const PARAMETERS: [&str; 22] = [
    "90",
    "15,BRASS,EUROPE",
    "BUILDING,1995-03-15",
    "1993-07-01",
    "ASIA,1994-01-01",
    "1994-01-01,0.06,24",
    "FRANCE,GERMANY",
    "BRAZIL,AMERICA,ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY,0.0001",
    "MAIL,SHIP,1994-01-01",
    "special,requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9",
    "Brand#23,MED BOX",
    "300",
    "Brand#12,Brand#23,Brand#34,1,10,20",
    "forest,1994-01-01,CANADA",
    "SAUDI ARABIA",
    "13,31,23,29,30,18,17",
];

/// Whether the query joins any tables.
pub fn has_join(number: usize) -> bool {
    !matches!(number, 1 | 6)
}

/// The text of one of the [`QUERIES`], as a single statement.
pub fn query(number: usize) -> String {
    let template = tpchgen::q_and_a::queries::query(number as i32).expect("there are 22 queries");
    let template = match number {
        // DataFusion takes no precision for an interval.
        1 => template.replace("day (3)", "day"),
        15 => inline_view(template),
        _ => template.to_owned(),
    };
    let parameters: Vec<_> = PARAMETERS[number - 1].split(',').collect();
    // Backwards, so that `:1` does not match in `:10`.
    let fill =
        |sql: String, (at, value): (usize, &&str)| sql.replace(&format!(":{}", at + 1), value);
    let sql = parameters.iter().enumerate().rfold(template, fill);
    let limit = match number {
        2 | 18 | 21 => " limit 100",
        3 => " limit 10",
        10 => " limit 20",
        _ => "",
    };
    format!("{}{limit}", sql.trim_end().trim_end_matches(';'))
}

/// Turns the statements that create, use and drop a view into one.
fn inline_view(template: &str) -> String {
    let template = template.replace("revenue:s", "revenue");
    let statements: Vec<_> = template.split(';').collect();
    let view = statements[0].replace("create view", "with").replacen(") as", ") as (", 1);
    format!("{view}) {}", statements[1])
}
