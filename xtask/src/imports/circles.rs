//! Finds the circles of imports among the children of each module.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::parse::Mention;
use super::resolve::Import;

/// The child that stands for the items of the module itself.
const OWN_ITEMS: &str = "(own items)";

/// For each child, the siblings that it imports, and one place where it does.
type Graph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, &'a Mention>>;

/// Describes the shortest circle through each child that lies on one.
pub fn describe(imports: &[Import]) -> Vec<String> {
    let mut findings = Vec::new();
    for (parent, graph) in graphs(imports) {
        let circles: BTreeSet<_> =
            graph.keys().filter_map(|child| shortest_circle(&graph, child)).collect();
        for mut circle in circles {
            circle.push(circle[0]);
            let mut text = format!("circle in `{}`: {}", module_name(parent), circle.join(" -> "));
            for &[from, to] in circle.array_windows() {
                let Mention { path, place } = graph[from][to];
                text += &format!("\n    {from} -> {to}: {place}: {}", path.join("::"));
            }
            findings.push(text);
        }
    }
    findings
}

pub fn module_name(path: &[String]) -> String {
    path.iter().fold("crate".to_owned(), |name, part| name + "::" + part)
}

/// An import is an edge in the graph of the innermost module that holds both of its ends.
fn graphs<'a>(imports: &'a [Import]) -> BTreeMap<&'a [String], Graph<'a>> {
    let mut graphs = BTreeMap::<_, Graph>::new();
    for Import { from, to, mention } in imports.iter().filter(|import| import.from != import.to) {
        let depth = from.iter().zip(to).take_while(|(from, to)| from == to).count();
        let child = |path: &'a [String]| path.get(depth).map_or(OWN_ITEMS, String::as_str);
        let edges = graphs.entry(&from[..depth]).or_default().entry(child(from)).or_default();
        edges.entry(child(to)).or_insert(mention);
    }
    graphs
}

/// It begins with its least name, so that one circle looks the same from all of its members.
fn shortest_circle<'a>(graph: &Graph<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    let mut routes = VecDeque::from([vec![start]]);
    while let Some(mut route) = routes.pop_front() {
        for &next in graph.get(route.last()?).into_iter().flat_map(BTreeMap::keys) {
            if next == start {
                let least = (0..route.len()).min_by_key(|&at| route[at])?;
                route.rotate_left(least);
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}
