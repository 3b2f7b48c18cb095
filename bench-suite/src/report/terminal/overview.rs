//! What the terminal shows of every run: the machine at the start, and the summary at the end.

use crate::harness::{Peer, Presence};
use crate::report::summary::{self, Row};
use crate::report::text::{Page, WIDTH};
use crate::report::{Report, distinct};

/// The summary's columns. The subject and its detail share the first.
const WIDTHS_OF_PATCHES: [usize; 5] = [36, 8, 17, 17, 18];
const WIDTHS_OF_RIVALS: [usize; 3] = [57, 23, 18];

/// The machine and the settings.
pub fn preamble(report: &Report) -> String {
    let mut page = Page::default();
    page.paragraph("Run:     ", &report.describe_setting());
    report.machine.warnings().for_each(|warning| page.paragraph("Warning: ", warning));
    page.finish()
}

/// Each peer's version and set-up, or how to install it.
pub fn peers(peers: &[Peer]) -> String {
    let mut page = Page::default();
    peers.iter().for_each(|peer| page.paragraph("Peer:    ", &peer.describe()));
    page.finish()
}

/// The same without the set-ups.
pub fn peer_names(all: &[Peer]) -> String {
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for peer in distinct(all.iter()) {
        match &peer.presence {
            Presence::Found { version, .. } => found.push(format!("{} {version}", peer.name)),
            Presence::Missing { .. } => missing.push(peer.clone()),
        }
    }
    let mut page = Page::default();
    if !found.is_empty() {
        page.paragraph("Peers:   ", &distinct(found.into_iter()).join(", "));
    }
    page.finish() + &peers(&missing)
}

pub fn summary(report: &Report) -> String {
    let (mut page, parts) = (Page::default(), summary::parts(report));
    for part in &parts {
        page.line("");
        write_row(&mut page, &Row { detail: "", ..part.headings });
        page.line(&"-".repeat(WIDTH));
        part.rows.iter().for_each(|row| write_row(&mut page, row));
    }
    if !parts.is_empty() {
        page.line("");
        page.paragraph("", &summary::legend(report, &parts));
    }
    page.finish()
}

fn write_row(page: &mut Page, row: &Row<impl AsRef<str>>) {
    let [subject, detail, reported, patched, tuned, verdict] = row.cells();
    let first = if detail.is_empty() { subject.to_owned() } else { format!("{subject}: {detail}") };
    if reported.is_empty() && patched.is_empty() {
        page.columns([&first, tuned, verdict], WIDTHS_OF_RIVALS);
    } else {
        page.columns([&first, reported, patched, tuned, verdict], WIDTHS_OF_PATCHES);
    }
}
