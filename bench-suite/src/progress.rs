//! Progress on standard error: a bar on a terminal, and lines elsewhere.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The progress of one suite, counted in groups of cases. The bar is drawn only between runs.
pub struct Progress {
    bar: ProgressBar,
    names_cases: bool,
}

impl Progress {
    /// Without a terminal, it names the `suite`, or if it `is_verbose` each group.
    pub fn new(suite: &str, groups: usize, is_verbose: bool) -> Self {
        let style = ProgressStyle::with_template("{bar:24} {percent:>3}%  {wide_msg}")
            .expect("the template is valid");
        let bar = ProgressBar::new(groups as u64).with_style(style);
        if bar.is_hidden() && !is_verbose {
            announce(suite);
        }
        let names_cases = bar.is_hidden() && is_verbose;
        Self { bar: bar.with_finish(ProgressFinish::AndClear), names_cases }
    }

    pub fn begin_group(&self, position: usize, cases: &[&str]) {
        self.bar.set_position(position as u64);
        if self.names_cases {
            announce(&cases.join(", "));
        }
    }

    pub fn begin_run(&self, case: &str, arm: &str) {
        self.bar.set_message(format!("{case}  {arm}"));
    }
}

fn announce(what: &str) {
    let _ = writeln!(io::stderr(), "running {what}");
}
