//! A random query that joins `a` with `b`, and at times with `c` or a `range` too.

use datafusion::arrow::datatypes::DataType;
use fastrand::Rng;

use crate::columns::pick;
use crate::tables::Tables;

pub struct Query {
    /// Those of `order` come first.
    columns: Vec<String>,
    from: String,
    conditions: Vec<String>,
    pub order: Vec<Direction>,
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Direction {
    Asc,
    Desc,
}

impl Query {
    pub fn random(rng: &mut Rng, tables: &Tables) -> Self {
        let (mut from, subquery, mut visible) = first_join(rng, &tables.key_type);
        if rng.u8(..4) == 0 {
            let (kind, other) = (pick(rng, &["inner", "left", "right"]), pick(rng, &visible));
            from = match rng.bool() {
                true => format!("{from} {kind} join c on c.id = {other}.id"),
                false if from == "a" => format!("c {kind} join a on c.id = a.id"),
                false => format!("c {kind} join ({from}) on c.id = {other}.id"),
            };
            visible.push("c");
        }
        // Unlike a table or a view, a bare `range` has its order in equivalence properties alone.
        let has_range = rng.u8(..6) == 0;
        if has_range {
            let (kind, other) = (pick(rng, &["inner", "inner", "right"]), pick(rng, &visible));
            from = format!("{from} {kind} join range(10000) r on {other}.id * 7 % 10000 = r.value");
        }
        let filter = pick(rng, &["j < 3", "id % 20 = 0", "id > 1000", "k is not null"]);
        let filter = format!("{}.{filter}", pick(rng, &visible));
        let conditions = subquery.into_iter().chain((rng.u8(..3) == 0).then_some(filter)).collect();

        let mut columns = Vec::from_iter(has_range.then(|| "r.value".to_owned()));
        if rng.u8(..4) > if has_range { 2 } else { 0 } {
            columns
                .extend(visible.iter().rev().filter(|_| rng.bool()).map(|it| format!("{it}.id")));
        }
        let direction = |_| if rng.u8(..4) > 0 { Direction::Asc } else { Direction::Desc };
        let order: Vec<_> = columns.iter().map(direction).collect();
        for table in &visible {
            let chosen = ["id + 1", "k", "j", "p", "q"].into_iter().filter(|_| rng.bool());
            columns.extend(chosen.map(|column| format!("{table}.{column}")));
        }
        if order.is_empty() && columns.len() % 4 == 1 {
            columns = visible.iter().map(|table| format!("sum({table}.id)")).collect();
        }
        let limit = pick(rng, &[None, None, None, Some(3), Some(500)]);
        Self { columns, from, conditions, order, limit }
    }

    pub fn sql(&self) -> String {
        let order =
            self.columns.iter().zip(&self.order).map(|(column, way)| format!("{column} {way:?}"));
        let limit = self.limit.map(|rows| format!(" limit {rows}")).unwrap_or_default();
        self.unordered_sql() + &clause("order by", &order.collect::<Vec<_>>(), ", ") + &limit
    }

    /// Without the limit too.
    pub fn unordered_sql(&self) -> String {
        let columns =
            if self.columns.is_empty() { "count(*)".into() } else { self.columns.join(", ") };
        format!("select {columns} from {}{}", self.from, clause("where", &self.conditions, " and "))
    }
}

fn clause(start: &str, parts: &[String], between: &str) -> String {
    if parts.is_empty() { String::new() } else { format!(" {start} {}", parts.join(between)) }
}

/// The `from` clause, a condition with a subquery, and the tables whose columns can be used.
fn first_join(rng: &mut Rng, key_type: &DataType) -> (String, Option<String>, Vec<&'static str>) {
    let on = equality(rng, key_type) + residual(rng);
    let joined = |kind, visible: &[_]| (format!("a {kind} join b on {on}"), None, visible.to_vec());
    let nested = |condition| ("a".to_owned(), Some(condition), vec!["a"]);
    let not = pick(rng, &["", "not"]);
    match rng.u8(..12) {
        0..=2 => joined("inner", &["a", "b"]),
        3..=5 => joined(pick(rng, &["left", "right", "full"]), &["a", "b"]),
        6 => joined(pick(rng, &["left semi", "left anti"]), &["a"]),
        7 => joined(pick(rng, &["right semi", "right anti"]), &["b"]),
        8 => nested(format!("{not} exists (select 1 from b where {on})")),
        9 => nested(format!("(a.j = 0 or {not} exists (select 1 from b where {on}))")),
        10 => nested(format!("a.k {not} in (select k from b)")),
        _ => nested("a.k not in (select k from b where b.j < a.j)".to_owned()),
    }
}

fn equality(rng: &mut Rng, key_type: &DataType) -> String {
    let choices = [
        "a.k = b.k",
        "a.k = b.k",
        "(a.k is not distinct from b.k)",
        "a.k = b.k and a.j = b.j",
        "a.id * 3 = b.id",
        "a.k = b.id",
    ];
    pick(rng, &choices[..choices.len() - usize::from(!key_type.is_integer())]).to_owned()
}

fn residual(rng: &mut Rng) -> &'static str {
    pick(rng, &["", "", "", " and a.j <> b.j", " and (a.id + b.id) % 3 > 0"])
}
