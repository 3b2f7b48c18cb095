//! Joins in a process that is short of threads or file descriptors.

use std::process::Command;
use std::{env, thread};

use hashjoin::JoinOptions;

use crate::model::{Case, KINDS, keys};

const IS_CHILD: &str = "HASHJOIN_TEST_SCARCITY";

/// Runs `check` in a process of its own that `command` starts as `test`.
fn under(command: &mut Command, test: &str, check: impl FnOnce()) {
    if env::var_os(IS_CHILD).is_some() {
        return check();
    }
    command.args(["--test-threads", "1", "--exact", &format!("scarcity::{test}")]);
    let child = command.env(IS_CHILD, "1").output().unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains(" 1 passed"), "{child:?}");
}

#[test]
fn a_join_goes_on_without_the_threads_that_it_is_refused() {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env("RUST_MIN_STACK", (usize::MAX / 16).to_string());
    under(&mut command, "a_join_goes_on_without_the_threads_that_it_is_refused", || {
        assert!(thread::Builder::new().spawn(|| ()).is_err());
        for kind in KINDS {
            let (left, right) = (keys(0..300), keys(200..500));
            Case { kind, left, right, extra_threads: 3, ..Case::default() }
                .check(&JoinOptions::new());
        }
    });
}

#[cfg(unix)]
#[test]
fn hundreds_of_partitions_take_few_descriptors() {
    use hashjoin::JoinKind;

    use crate::model::TINY_BUDGET;

    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -n 16 && exec "$0" "$@""#]).arg(env::current_exe().unwrap());
    under(&mut command, "hundreds_of_partitions_take_few_descriptors", || {
        let (left, right) = (keys(0..200_000), keys(0..40));
        let case = Case { kind: JoinKind::Left, left, right, ..Case::default() };
        let stats = Case { budget: Some(TINY_BUDGET), ..case }.check(&JoinOptions::new().seed(1));
        assert!(stats.spill_levels >= 4, "{stats:?}");
    });
}
