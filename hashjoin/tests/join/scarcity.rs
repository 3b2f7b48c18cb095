//! Joins in a process that is short of threads or file descriptors.
//!
//! Windows has no limit on descriptors, and there the test runner cannot go on without threads.
#![cfg(unix)]

use std::process::Command;
use std::{env, thread};

use hashjoin::{JoinKind, JoinOptions};

use crate::model::{Case, KINDS, TINY_BUDGET, keys};

const IS_CHILD: &str = "HASHJOIN_TEST_SCARCITY";

/// Runs `check` in a process of its own that is started as `test`, after the shell's `setup`.
fn under(setup: &str, test: &str, check: impl FnOnce()) {
    if env::var_os(IS_CHILD).is_some() {
        return check();
    }
    let child = Command::new("sh")
        .args(["-c", &format!("{setup} && exec \"$0\" --test-threads 1 --exact scarcity::{test}")])
        .arg(env::current_exe().unwrap())
        .env(IS_CHILD, "1")
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains(" 1 passed"), "{child:?}");
}

#[test]
fn a_join_goes_on_without_the_threads_that_it_is_refused() {
    let impossible_stacks = format!("export RUST_MIN_STACK={}", usize::MAX / 16);
    under(&impossible_stacks, "a_join_goes_on_without_the_threads_that_it_is_refused", || {
        assert!(thread::Builder::new().spawn(|| ()).is_err());
        for kind in KINDS {
            let (left, right) = (keys(0..300), keys(200..500));
            Case { kind, left, right, extra_threads: 3, ..Case::default() }
                .check(&JoinOptions::new());
        }
    });
}

#[test]
fn hundreds_of_partitions_take_few_descriptors() {
    under("ulimit -n 16", "hundreds_of_partitions_take_few_descriptors", || {
        let (left, right) = (keys(0..200_000), keys(0..40));
        let case = Case { kind: JoinKind::Left, left, right, ..Case::default() };
        let stats = Case { budget: Some(TINY_BUDGET), ..case }.check(&JoinOptions::new().seed(1));
        assert!(stats.spill_levels >= 4, "{stats:?}");
    });
}
