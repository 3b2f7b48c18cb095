//! Choosing the cases and arms that the user named.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::harness::{Peer, Plan, Settings, Suite, split_mode};

/// The plans of `suites`, cut down to `filters` and `arms`, and the peers of the chosen suites. An
/// empty list keeps everything.
pub fn select(
    suites: &[Suite],
    settings: &Settings,
    filters: &[String],
    arms: &[String],
) -> Result<(Vec<Plan>, Vec<Peer>)> {
    ensure!(
        !settings.wants_peers || suites.iter().any(|suite| suite.has_peers),
        "this program has no peers; in a checkout of dbparts, run `cargo xtask bench --peers`"
    );
    let is_chosen = |suite: &&Suite| match filters {
        _ if settings.keys.is_some() && !suite.takes_keys => false,
        [] if settings.installations.is_some() => suite.takes_installations,
        [] => !suite.is_on_request || settings.wants_peers,
        _ => filters.iter().any(|filter| suite_of(filter) == suite.name()),
    };
    let mut plans: Vec<_> = suites.iter().filter(is_chosen).map(|s| s.plan(settings)).collect();
    if let Some(refusal) = plans.iter_mut().find_map(|plan| plan.refusal.take()) {
        return Err(refusal);
    }
    ensure!(
        settings.installations.is_none() || plans.iter().any(|plan| plan.suite.takes_installations),
        "--pg-baseline and --pg-patched are for the suite `postgres`; name it too"
    );
    let peers = plans.iter().flat_map(|plan| plan.peers.clone()).collect();
    if !filters.is_empty() {
        let mut names = BTreeSet::new();
        for filter in filters {
            check_suite(filter, suites, settings)?;
            names.extend(matching_cases(filter, &plans)?);
        }
        plans.iter_mut().for_each(|plan| plan.cases.retain(|case| names.contains(&case.name)));
    }
    if !arms.is_empty() {
        keep_arms(arms, &mut plans)?;
    }
    plans.iter_mut().for_each(|plan| plan.cases.retain(|case| !case.arms.is_empty()));
    plans.retain(|plan| !plan.cases.is_empty());
    ensure!(!plans.is_empty(), "this build has no case to run with these options");
    Ok((plans, peers))
}

fn suite_of(filter: &str) -> &str {
    filter.split_once('/').map_or(filter, |(suite, _)| suite)
}

fn check_suite(filter: &str, suites: &[Suite], settings: &Settings) -> Result<()> {
    let name = suite_of(filter);
    let Some(suite) = suites.iter().find(|suite| suite.name() == name) else {
        bail!("unknown suite `{name}`; the suites are {}", list(suites.iter().map(|s| s.name())));
    };
    ensure!(
        settings.keys.is_none() || suite.takes_keys,
        "the suite `{name}` takes no --keys; those that do are {}",
        list(suites.iter().filter(|suite| suite.takes_keys).map(|suite| suite.name()))
    );
    Ok(())
}

/// Whole parts of a name are tried first, so that `insert-1/t1` does not bring `insert-1/t16`.
fn matching_cases(filter: &str, plans: &[Plan]) -> Result<Vec<String>> {
    let plan = plans.iter().find(|plan| plan.suite.name() == suite_of(filter));
    if let Some(peer) = plan.filter(|plan| plan.cases.is_empty()).and_then(|p| p.peers.first()) {
        bail!("{}", peer.describe());
    }
    let cases = plans.iter().flat_map(|plan| &plan.cases);
    let (whole, partial): (Vec<_>, Vec<_>) = cases
        .map(|case| case.name.clone())
        .filter(|name| name.starts_with(filter))
        .partition(|name| name.len() == filter.len() || name[filter.len()..].starts_with('/'));
    let names = if whole.is_empty() { partial } else { whole };
    ensure!(
        !names.is_empty(),
        "no case starts with `{filter}`; --list shows the cases, which --full, --threads and --keys change"
    );
    Ok(names)
}

fn keep_arms(patterns: &[String], plans: &mut [Plan]) -> Result<()> {
    let cases = plans.iter().flat_map(|plan| &plan.cases);
    let known: BTreeSet<_> = cases.flat_map(|case| &case.arms).map(|arm| &*arm.name).collect();
    for pattern in patterns {
        ensure!(
            known.iter().any(|arm| arm_matches(pattern, arm)),
            "unknown arm `{pattern}`; the chosen cases have {}",
            list(known.iter().copied())
        );
    }
    for case in plans.iter_mut().flat_map(|plan| &mut plan.cases) {
        case.arms.retain(|arm| patterns.iter().any(|pattern| arm_matches(pattern, &arm.name)));
    }
    Ok(())
}

fn arm_matches(pattern: &str, arm: &str) -> bool {
    let is_named = pattern == arm || split_mode(arm).is_some_and(|(peer, _)| peer == pattern);
    pattern.strip_suffix('*').map_or(is_named, |start| arm.starts_with(start))
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
