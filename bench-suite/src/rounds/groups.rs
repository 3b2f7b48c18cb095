//! Gathering the cases whose rounds take turns.

use crate::harness::Case;

/// Puts each case with those that it runs [beside](Case::beside).
///
/// A group has the place of its last case, so that no input is built earlier than without it.
pub fn gather(cases: Vec<Case>) -> Vec<Vec<Case>> {
    let mut groups: Vec<Vec<Case>> = Vec::new();
    for case in cases {
        let known = groups.iter().position(|group| leader(&group[0]) == leader(&case));
        let mut group = known.map(|position| groups.remove(position)).unwrap_or_default();
        group.push(case);
        groups.push(group);
    }
    groups
}

fn leader(case: &Case) -> &str {
    case.beside.as_ref().unwrap_or(&case.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::{Settings, Size};

    #[test]
    fn every_case_of_the_real_suites_meets_the_one_that_it_runs_beside() {
        for size in [Size::Quick, Size::Default, Size::Full] {
            let settings = Settings {
                size,
                threads: Vec::new(),
                keys: None,
                installations: None,
                wants_peers: false,
            };
            for group in crate::suites::ALL.iter().flat_map(|it| gather(it.plan(&settings).cases)) {
                let wanted = leader(&group[0]);
                assert!(group.iter().any(|case| case.name == wanted), "{wanted} is missing");
            }
        }
    }
}
