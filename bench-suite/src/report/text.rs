//! Numbers and paragraphs for a terminal of 100 columns.

use crate::stats::{Interval, Ratio};

pub const WIDTH: usize = 100;

/// Text that is built line by line.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, line: &str) {
        // A saved report can hold anything, and a terminal would obey a control character.
        self.0.extend(line.trim_end().chars().map(|c| if c.is_control() { '?' } else { c }));
        self.0.push('\n');
    }

    /// Writes `lead`, then `text`, wrapped and aligned after it.
    pub fn paragraph(&mut self, lead: &str, text: &str) {
        self.fill(lead, text.split_whitespace(), " ");
    }

    /// Like [`paragraph`](Self::paragraph), but breaks lines only between `items`.
    pub fn fill(&mut self, lead: &str, items: impl Iterator<Item = impl AsRef<str>>, gap: &str) {
        let mut line = lead.to_owned();
        for (position, item) in items.enumerate() {
            let item = item.as_ref();
            if position > 0 && columns(&line) + columns(gap) + columns(item) > WIDTH {
                self.line(&line);
                line = " ".repeat(columns(lead));
            } else if position > 0 {
                line.push_str(gap);
            }
            line.push_str(item);
        }
        self.line(&line);
    }

    /// Writes texts side by side, each wrapped within its width.
    pub fn columns<const N: usize>(&mut self, texts: [&str; N], widths: [usize; N]) {
        let wrapped: Vec<_> = texts.iter().zip(widths).map(|(it, width)| wrap(it, width)).collect();
        for row in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
            let cell = |(lines, width): (&Vec<String>, usize)| {
                format!("{:width$} ", lines.get(row).map_or("", String::as_str))
            };
            self.line(&wrapped.iter().zip(widths).map(cell).collect::<String>());
        }
    }

    pub fn finish(self) -> String {
        self.0
    }
}

/// The lines after the first are indented, so that the eye finds where a row starts.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if columns(line) + columns(word) < width => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("  {word}")),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

fn columns(text: &str) -> usize {
    text.chars().count()
}

/// `value` in the unit that the end of the metric's name calls for.
pub fn quantity(metric: &str, value: f64) -> String {
    if metric.ends_with("_per_s") {
        scaled(value, 1000.0, &["/s", " k/s", " M/s", " G/s"])
    } else if metric.ends_with("_ns") {
        scaled(value, 1000.0, &[" ns", " us", " ms", " s"])
    } else if metric.ends_with("_bytes") {
        bytes(value)
    } else {
        digits(value)
    }
}

pub fn times(ratio: f64) -> String {
    digits(ratio) + "x"
}

/// Such as `1.52 to 1.61`, or nothing after one round.
pub fn interval(ratio: Ratio) -> String {
    let text = |Interval { low, high }| format!("{} to {}", digits(low), digits(high));
    ratio.interval.map(text).unwrap_or_default()
}

/// Such as `1.56x (1.52-1.61)`.
pub fn with_interval(ratio: Ratio) -> String {
    let text = |Interval { low, high }| format!(" ({}-{})", digits(low), digits(high));
    times(ratio.value) + &ratio.interval.map(text).unwrap_or_default()
}

pub fn bytes(value: f64) -> String {
    scaled(value, 1024.0, &[" B", " KiB", " MiB", " GiB"])
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.round() >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    digits(value) + units[unit]
}

/// About three significant digits, and never an exponent.
pub fn digits(value: f64) -> String {
    let decimals = match value {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        0.1.. => 2,
        0.01.. => 3,
        _ => 4,
    };
    format!("{value:.decimals$}")
}

/// `items` without repeats, in the order of their first appearance.
pub fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantity_takes_its_unit_from_the_metric() {
        for (metric, value, text) in [
            ("ops_per_s", 12_345_678.0, "12.3 M/s"),
            ("ops_per_s", 999_900.0, "1.00 M/s"),
            ("ops_per_s", 850.0, "850/s"),
            ("split_p99_ns", 1500.0, "1.50 us"),
            ("split_max_ns", 7.2e12, "7200 s"),
            ("unused_bytes", 524_288.0, "512 KiB"),
            ("bytes_per_frame", 28.04, "28.0"),
            ("latches_per_row", 0.0156, "0.016"),
            ("splits", 0.0, "0"),
        ] {
            assert_eq!(quantity(metric, value), text);
        }
    }

    #[test]
    fn a_paragraph_wraps_under_its_lead() {
        let mut page = Page::default();
        page.paragraph("note: ", &"word ".repeat(20));
        assert_eq!(page.finish(), format!("note:{}\n      word\n", " word".repeat(19)));
    }
}
