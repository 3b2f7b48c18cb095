//! Progress on standard error. It shows only on a terminal, and is wiped when it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(100);

pub fn bytes(doing: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => start(doing, total, "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => start(doing, total, "{msg} {spinner} {bytes}, {bytes_per_sec}"),
    }
}

pub fn items(doing: &'static str, total: u64) -> ProgressBar {
    start(doing, Some(total), "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left")
}

/// Shows signs of life during `work` of unknown length.
pub fn during<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
    let _spinner = start(doing, None, "{msg} {spinner} {elapsed}");
    work()
}

fn start(doing: &'static str, total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(TICK);
    }
    bar
}
