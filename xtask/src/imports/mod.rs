//! Checks that imports run one way inside every crate of the repository.
//!
//! Among the children of a module there must be no circle of imports. The module's own items count
//! as one more child. A re-export is followed to the definition, and test code is left out.
//!
//! A method call needs no import, so an inherent `impl` far from its type could hide a circle. It
//! must lie in the same folder as the type.

mod circles;
mod parse;
mod resolve;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;

use self::parse::{Crate, Sources};
use crate::{Result, cargo};

pub fn check() -> Result {
    let mut sources = Sources::new();
    read_folder(cargo::root(), &mut sources)?;
    let findings = findings(&sources)?;
    findings.iter().for_each(|finding| eprintln!("{finding}\n"));
    match findings.len() {
        0 => Ok(()),
        count => Err(format!("imports do not run one way; findings: {count}").into()),
    }
}

fn read_folder(folder: &Path, sources: &mut Sources) -> Result {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        if name == "target" || name.to_string_lossy().starts_with('.') {
            continue;
        }
        if entry.file_type()?.is_dir() {
            read_folder(&path, sources)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(path.strip_prefix(cargo::root())?.into(), fs::read_to_string(&path)?);
        }
    }
    Ok(())
}

fn findings(sources: &Sources) -> Result<Vec<String>> {
    let mut findings = Vec::new();
    for root in sources.keys().filter(|file| is_crate_root(file)) {
        let krate = Crate::parse(sources, root)?;
        let circles = circles::describe(&resolve::imports(&krate));
        let found = circles.into_iter().chain(distant_impls(&krate));
        findings.extend(found.map(|finding| format!("{}: {finding}", root.display())));
    }
    Ok(findings)
}

/// Libraries and programs, but not tests, examples or benchmarks.
fn is_crate_root(file: &Path) -> bool {
    let parts: Vec<_> = file.iter().filter_map(|part| part.to_str()).collect();
    matches!(
        parts[..],
        [.., "src", "lib.rs" | "main.rs"]
            | [.., "src", "bin", _]
            | [.., "src", "bin", _, "main.rs"]
    )
}

fn distant_impls(krate: &Crate) -> Vec<String> {
    let mut findings = Vec::new();
    for (path, module) in &krate.modules {
        for target in &module.inherent_impls {
            let homes = resolve::definitions(krate, path, &target.path);
            let is_near = |home: &Vec<_>| krate.folder_of(home) == krate.folder_of(path);
            if !homes.is_empty() && !homes.iter().any(is_near) {
                findings.push(format!(
                    "`impl {}` is outside the folder of its type, which is in `{}`\n    {}",
                    target.path.join("::"),
                    circles::module_name(&homes[0]),
                    target.place,
                ));
            }
        }
    }
    findings
}
