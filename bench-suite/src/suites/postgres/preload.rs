//! The table and index that a run of inserts starts from.

use anyhow::Result;

use super::cluster::Cluster;
use crate::harness::Lazy;

pub const RANDOM_KEY: &str = "(random() * 9e18)::int8";

#[derive(Clone, Copy, PartialEq)]
pub enum Table {
    Logged,
    Unlogged,
    /// Has lost all but one in 64 of its rows, so its index need not split to take them again.
    Emptied,
}

/// A database with a table `t`, to copy for each run.
pub struct Template {
    pub cluster: Lazy<Cluster>,
    pub name: String,
    pub rows: usize,
}

impl Table {
    /// A template whose index uses `method`, and is built on `rows` rows.
    pub fn template(self, cluster: &Lazy<Cluster>, method: &str, rows: usize) -> Lazy<Template> {
        let (label, persistence, kept) = match self {
            Self::Logged => ("logged", "", 1.0),
            Self::Unlogged => ("unlogged", "unlogged", 1.0),
            Self::Emptied => ("emptied", "", 1.0 / 64.0),
        };
        let statements = [
            format!(
                "create {persistence} table t as select {RANDOM_KEY} k from generate_series(1, {rows})"
            ),
            format!("create index on t using {method} (k)"),
            format!("delete from t where random() >= {kept}"),
            "vacuum freeze t".to_owned(),
        ];
        let (cluster, name) = (cluster.clone(), format!("{label}_{method}"));
        Lazy::new(move |run| {
            let server = cluster.get(run)?;
            server.create_database(&name, &statements.each_ref().map(String::as_str))?;
            Ok(Template {
                rows: count_rows(server, &name)?,
                cluster: cluster.clone(),
                name: name.clone(),
            })
        })
    }
}

pub fn count_rows(cluster: &Cluster, database: &str) -> Result<usize> {
    Ok(cluster.sql(database, &["select count(*) from t"])?.parse()?)
}
