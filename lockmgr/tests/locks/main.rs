//! The promises that every arm keeps.

/// Makes tests of the functions named, in a module for each arm.
macro_rules! on_every_arm {
    ($($test:ident),* $(,)?) => {
        mod baseline {
            on_every_arm!(@with Some(lockmgr::reference::Arm::Baseline), $(super::$test => $test),*);
            mod large_fast_path {
                on_every_arm!(
                    @with Some(lockmgr::reference::Arm::BaselineLargeFastPath),
                    $(super::super::$test => $test),*
                );
            }
        }
        mod patched {
            on_every_arm!(@with Some(lockmgr::reference::Arm::Patched), $(super::$test => $test),*);
            mod grouped {
                on_every_arm!(
                    @with Some(lockmgr::reference::Arm::PatchedGrouped),
                    $(super::super::$test => $test),*
                );
            }
        }
        mod tuned {
            on_every_arm!(@with None, $(super::$test => $test),*);
        }
    };
    (@with $arm:expr, $($body:path => $test:ident),*) => {$(
        #[test]
        fn $test() {
            crate::support::run($arm, $body);
        }
    )*};
}

#[path = "../../examples/bank/bank.rs"]
mod bank;
mod crowds;
mod deadlocks;
mod fast_path;
mod isolation;
mod limit;
mod model;
mod owners;
mod queues;
mod ranks;
mod scene;
mod schedules;
mod support;
mod threads;
mod types;
mod victims;
