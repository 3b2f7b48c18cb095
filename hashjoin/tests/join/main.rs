//! The join's promises, through its public API.

/// Runs each named function of the module, which takes the options of an arm, on every arm.
macro_rules! on_every_arm {
    ($($test:ident),* $(,)?) => {
        on_every_arm!(@ baseline, Baseline, $($test)*);
        on_every_arm!(@ patched, Patched, $($test)*);
        on_every_arm!(@ tuned, Tuned, $($test)*);
    };
    (@ $module:ident, $arm:ident, $($test:ident)*) => {
        mod $module {$(
            #[test]
            fn $test() {
                let options = hashjoin::JoinOptions::new().seed(1);
                super::$test(options.reference(hashjoin::reference::Arm::$arm));
            }
        )*}
    };
}

mod arrow_batches;
mod arrow_dictionaries;
mod arrow_keys;
mod arrow_model;
mod arrow_nesting;
mod arrow_payload;
mod errors;
mod kinds;
mod layouts;
mod model;
mod packing;
mod plain_model;
mod reference_arms;
mod scarcity;
mod spilling;
mod steps;
