//! Progress on standard error: a bar on a terminal, and a line for each group of cases elsewhere.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The progress of one suite, counted in runs. The bar is drawn only between runs.
pub struct Progress {
    bar: ProgressBar,
    next_group_at: u64,
}

impl Progress {
    pub fn new(runs: usize) -> Self {
        let style = ProgressStyle::with_template("{bar:24} {percent:>3}%  {wide_msg}")
            .expect("the template is valid");
        let bar = ProgressBar::new(runs as u64).with_style(style);
        Self { bar: bar.with_finish(ProgressFinish::AndClear), next_group_at: 0 }
    }

    pub fn begin_group(&mut self, cases: &[&str], runs: usize) {
        // A case that failed left some of its runs out.
        self.bar.set_position(self.next_group_at);
        self.next_group_at += runs as u64;
        if self.bar.is_hidden() {
            let _ = writeln!(io::stderr(), "running {}", cases.join(", "));
        }
    }

    pub fn begin_run(&self, case: &str, arm: &str) {
        self.bar.set_message(format!("{case}  {arm}"));
        self.bar.inc(1);
    }
}
