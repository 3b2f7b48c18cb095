//! The summary as Markdown, for the page of a CI job.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::json::cannot_write;
use super::{Report, summary};

pub fn write(report: &Report, path: &Path) -> Result<()> {
    fs::write(path, document(report)).with_context(|| cannot_write(path))
}

fn document(report: &Report) -> String {
    let mut text = format!("## dbparts benchmarks\n\n{}\n\n", escape(&report.describe_setting()));
    for warning in report.machine.warnings() {
        text += &format!("**Warning:** {}\n\n", escape(warning));
    }
    let parts = summary::parts(report);
    for (position, part) in parts.iter().enumerate() {
        text += &line(part.headings.cells(), "**");
        if position == 0 {
            text += "|---|---|--:|--:|--:|---|\n";
        }
        text.extend(part.rows.iter().map(|row| line(row.cells(), "")));
    }
    text + "\n" + &escape(&summary::legend(report, &parts)) + "\n"
}

fn line(cells: [&str; 6], emphasis: &str) -> String {
    let cell = |text: &str| match text {
        "" => String::new(),
        _ => format!("{emphasis}{}{emphasis}", escape(text)),
    };
    format!("| {} |\n", cells.map(cell).join(" | "))
}

/// Keeps `text` on its line, and from becoming markup.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if r"\`*_[]<>|&~$#@".contains(character) {
            escaped.push('\\');
        }
        escaped.push(if character.is_control() { ' ' } else { character });
    }
    escaped
}
