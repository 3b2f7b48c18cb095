//! The docs agree with the repository.

use std::fs;
use std::path::{Path, PathBuf};

const PUBLISHED: [&str; 7] =
    ["buftable", "hashidx", "hashjoin", "hashjoin/datafusion", "lockmgr", "pagecache", "wal"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path())
}

fn links(page: &str) -> impl Iterator<Item = &str> {
    let prose = page.split("```").step_by(2);
    prose.flat_map(|prose| prose.split("](").skip(1)).map(|rest| rest.split(')').next().unwrap())
}

/// As GitHub makes them from the headings.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    page.lines().filter(|line| line.starts_with('#')).map(|line| {
        let heading = line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        heading.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    })
}

#[test]
fn the_guide_shows_the_code_that_runs() {
    let unindented = |code: &str| code.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let example = unindented(&files_in("hashidx/examples/service").map(read).collect::<String>());
    let guide = read("docs/guide.md");
    let blocks: Vec<_> = guide.split("```").filter_map(|it| it.strip_prefix("rust")).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        assert!(example.contains(&unindented(block)), "the example lacks {block}");
    }
}

#[test]
fn every_link_of_the_manual_leads_somewhere() {
    let pages = files_in("docs").filter(|path| path.extension().is_some_and(|it| it == "md"));
    for page in pages.chain(["README.md", "CHANGELOG.md"].map(|name| root().join(name))) {
        for link in links(&read(&page)).filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_there = match anchor {
                "" => target.exists(),
                _ => anchors(&read(&target)).any(|it| it == anchor),
            };
            assert!(is_there, "{} links to {link}", page.display());
        }
    }
}

#[test]
fn a_crates_readme_links_to_no_file_of_the_repository() {
    for name in PUBLISHED {
        for link in links(&read(format!("{name}/README.md"))) {
            assert!(link.starts_with('#') || link.starts_with("https://"), "{name}: {link}");
        }
    }
}

#[test]
fn a_crates_page_shows_all_its_features() {
    for name in PUBLISHED {
        let (manifest, readme) =
            (read(format!("{name}/Cargo.toml")), read(format!("{name}/README.md")));
        assert!(manifest.contains("[package.metadata.docs.rs]\nall-features = true"), "{name}");
        let table = manifest.split("\n[").find(|it| it.starts_with("features]")).unwrap();
        let features = table.lines().filter_map(|line| Some(line.split_once(" = [")?.0));
        for feature in features.filter(|feature| !feature.starts_with('_')) {
            assert!(readme.contains(&format!("`{feature}`")), "{name}'s README lacks {feature}");
        }
    }
}
