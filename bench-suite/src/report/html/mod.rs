//! The report as one web page, which runs no script and loads nothing.

mod chart;
mod headlines;
mod markup;
mod sections;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

pub use self::headlines::headlines;
use self::markup::{Html, html};
use super::json::cannot_write;
use super::{Report, terminal};

/// Writes the page to `path`, or else to `target/bench/report.html`, and returns where it went.
pub fn write(report: &Report, path: Option<&Path>) -> Result<PathBuf> {
    let path = path.map_or_else(default_path, |path| Ok(path.to_owned()))?;
    fs::write(&path, page(report).to_string()).with_context(|| cannot_write(&path))?;
    Ok(path)
}

/// Uses the `target` of the cargo project that this folder is in, if any.
fn default_path() -> Result<PathBuf> {
    let here = env::current_dir()?;
    let is_project = |dir: &&Path| dir.join("Cargo.lock").exists() && dir.join("target").is_dir();
    let root = here.ancestors().find(is_project);
    let dir = root.unwrap_or(&here).join("target/bench");
    fs::create_dir_all(&dir).with_context(|| cannot_write(&dir))?;
    Ok(dir.join("report.html"))
}

fn page(report: &Report) -> Html {
    let mut parts = vec![
        ("Where we lose", sections::losses(report)),
        ("Throughput against threads", sections::throughput(report)),
        ("Projection for many cores", sections::projection(report)),
        ("Commit latency", sections::latency(report)),
        ("Memory and space", sections::memory(report)),
    ];
    parts.extend(report.suites.iter().map(|suite| (&*suite.name, sections::suite(suite))));
    parts.push(("Peers", sections::peers(report)));
    parts.push(("How to read the ratios", sections::legend()));
    parts.retain(|(_, body)| !body.is_empty());

    let (mut links, mut bodies) = (Vec::new(), Vec::new());
    for (number, (title, body)) in parts.into_iter().enumerate() {
        let id = format!("part-{number}");
        links.push(html!("<a href=\"#{}\">{}</a> ", &id, title));
        bodies.push(html!("<section id=\"{}\"><h2>{}</h2>\n{}</section>\n", id, title, body));
    }
    html!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" \
         content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>dbparts benchmarks</title>\n<style>\n{}</style>\n\
         <h1>dbparts benchmarks</h1>\n<pre>{}</pre>\n<section id=\"summary\">{}</section>\n\
         <nav>{}</nav>\n{}</html>\n",
        Html::trusted(include_str!("style.css").to_owned()),
        terminal::preamble(report),
        sections::summary(report),
        Html::from_iter(links),
        Html::from_iter(bodies)
    )
}
