//! Runs the README's example outside the checkout, once from the package and once from a git URL.
//!
//! In a workspace of their own, the two projects would choose other features of DataFusion's
//! dependencies, and compile it all again. So they join a clone of the package's workspace, of which
//! nothing is built: it lends its lock file, its profile and its features.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::workspace::{FOLDER, command, target_dir};
use crate::Result;
use crate::cargo::run;
use crate::consumer_check::{Scratch, VERSION, unpack, write};

const PACKAGE: &str = "dbparts-hashjoin-datafusion";

const PROJECTS: [&str; 2] = ["uses-package", "uses-git"];

pub fn check() -> Result {
    let scratch = Scratch::create()?;
    let url = scratch.repository()?;
    let clone = scratch.folder("clone")?;
    run(Command::new("git").args(["clone", "--quiet", &url]).arg(&clone))?;
    let workspace = clone.join(FOLDER);

    // Its own lock file and a trial build would need its siblings on crates.io.
    run(&mut command(&format!(
        "package --locked --package {PACKAGE} --allow-dirty --exclude-lockfile --no-verify"
    ))?)?;
    let package = unpack(PACKAGE, &target_dir()?, &scratch.folder("packages")?)?;

    let sources =
        [(format!("path = {package:?}"), &package), (format!("git = {url:?}"), &workspace)];
    for (name, (source, folder)) in PROJECTS.into_iter().zip(sources) {
        let readme = fs::read_to_string(folder.join("README.md"))?;
        write_project(&workspace, name, &source, &readme)?;
    }
    admit_projects(&workspace.join("Cargo.toml"), &url)?;

    // Unoptimised, as only its answer counts here.
    let mut test = command(
        "test --workspace --test readme --config profile.dev.package.dbparts-hashjoin.opt-level=0",
    )?;
    let outcome = run(test.current_dir(&workspace));
    // The programs are large, and the next run's would not replace them.
    let clean = PROJECTS.map(|name| format!("--package {name}")).join(" ");
    outcome.and(run(command(&format!("clean {clean}"))?.current_dir(&workspace)))
}

/// The example is a test, because only a build of tests has the features of the dev-dependencies.
fn write_project(workspace: &Path, name: &str, source: &str, readme: &str) -> Result {
    let manifest = format!(
        "[package]\nname = {name:?}\nedition = \"2024\"\n\n\
         [[test]]\nname = \"readme\"\nharness = false\n\n\
         [dependencies]\n\
         {PACKAGE} = {{ version = {VERSION:?}, {source} }}\n\
         datafusion = {{ workspace = true, features = [\"sql\"] }}\n\
         tokio = {{ workspace = true, features = [\"macros\", \"rt-multi-thread\"] }}\n"
    );
    write(&workspace.join(name).join("Cargo.toml"), &manifest)?;
    let example = first_example(readme).ok_or(format!("{PACKAGE} has no example in its README"))?;
    write(&workspace.join(name).join("tests/readme.rs"), example)
}

fn admit_projects(manifest: &Path, url: &str) -> Result {
    let members: String = PROJECTS.map(|name| format!("{name:?}, ")).concat();
    let mut text = fs::read_to_string(manifest)?;
    text = text.replacen("members = [", &format!("members = [{members}"), 1);
    // A lock file cannot tell two folders apart that hold one version of a package.
    text = text.replacen(&format!("\nversion = {VERSION:?}"), "\nversion = \"0.0.0\"", 1);
    // The siblings come from the repository for both projects, and so are compiled once.
    text += "\n[patch.crates-io]\n";
    for name in ["hashjoin", "pagecache"] {
        text += &format!("dbparts-{name}.git = {url:?}\n");
    }
    write(manifest, &text)
}

fn first_example(readme: &str) -> Option<&str> {
    Some(readme.split_once("```rust\n")?.1.split_once("```")?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_readme_begins_with_a_whole_program() {
        let readme =
            fs::read_to_string(crate::datafusion::workspace::folder().join("README.md")).unwrap();
        assert!(first_example(&readme).unwrap().contains("fn main("));
    }
}
