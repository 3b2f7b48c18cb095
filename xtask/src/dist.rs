//! Packages the crates, then uses them as a user would: outside the checkout, once from the
//! packages and once from a git URL.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cargo::{self, output, run, run_tests};
use crate::consumer_check::{Scratch, VERSION, unpack, write};
use crate::{CRATES, Result};

pub fn check() -> Result {
    let scratch = Scratch::create()?;
    forget_earlier_builds()?;
    for source in [Source::packages(&scratch)?, Source::git(&scratch)?] {
        for name in CRATES {
            run_readme_examples(&source, name, name, &source.folder_of(name))?;
        }
        run_readme_examples(&source, "dbparts", "hashidx", cargo::root())?;
        use_hashidx(&source.install("hashidx", &["--features", "cli"])?, &source.home)?;
        use_bench(&source.install("bench", &[])?, &source.home)?;
    }
    Ok(())
}

/// Cargo takes the files of a git checkout for unchanged, so `install --git` would link the siblings
/// that an earlier run built from another commit.
fn forget_earlier_builds() -> Result {
    let mut clean = cargo::command("clean --locked");
    clean.args(CRATES.into_iter().chain(["bench"]).map(|name| format!("--package=dbparts-{name}")));
    run(clean.env("CARGO_TARGET_DIR", target_dir()?))
}

/// Where a user gets the crates.
struct Source {
    /// The user's folder, for projects and programs.
    home: PathBuf,
    origin: Origin,
}

enum Origin {
    /// The packages lie unpacked in the home, and stand in for crates.io.
    Packages,
    Git {
        url: String,
    },
}

impl Source {
    fn packages(scratch: &Scratch) -> Result<Self> {
        // Cargo's own check would reuse what an earlier run unpacked under the same version number.
        // Every package is built below.
        let mut package = cargo::command("package --locked --workspace --allow-dirty --no-verify");
        run(package.env("CARGO_TARGET_DIR", target_dir()?))?;

        let source = Self { home: scratch.folder("packages")?, origin: Origin::Packages };
        let mut patches = String::from("[patch.crates-io]\n");
        for name in CRATES.into_iter().chain(["bench"]) {
            let folder = unpack(&format!("dbparts-{name}"), &target_dir()?, &source.home)?;
            for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
                if !folder.join(file).is_file() {
                    return Err(format!("the package dbparts-{name} lacks {file}").into());
                }
            }
            patches += &format!("dbparts-{name}.path = \"dbparts-{name}-{VERSION}\"\n");
        }
        write(&source.home.join(".cargo/config.toml"), &patches)?;
        Ok(source)
    }

    fn git(scratch: &Scratch) -> Result<Self> {
        let url = scratch.repository()?;
        Ok(Self { home: scratch.folder("git")?, origin: Origin::Git { url } })
    }

    fn folder_of(&self, name: &str) -> PathBuf {
        match self.origin {
            Origin::Packages => self.home.join(format!("dbparts-{name}-{VERSION}")),
            Origin::Git { .. } => cargo::root().join(name),
        }
    }

    fn dependency(&self, name: &str) -> String {
        match &self.origin {
            Origin::Packages => format!("dbparts-{name} = {VERSION:?}"),
            Origin::Git { url } => format!("dbparts-{name} = {{ git = {url:?} }}"),
        }
    }

    /// Installs the package's program, and returns the folder that holds it.
    fn install(&self, name: &str, options: &[&str]) -> Result<PathBuf> {
        let mut install = cargo_in(&self.home)?;
        // Unoptimised, as only its answers count here. From git it would take our own profile.
        install.args(["install", "--debug", "--config=profile.dev.opt-level=0", "--root", "."]);
        install.args(options);
        match &self.origin {
            Origin::Packages => install.arg("--path").arg(self.folder_of(name)),
            Origin::Git { url } => install.args(["--git", url, &format!("dbparts-{name}")]),
        };
        run(&mut install)?;
        Ok(self.home.join("bin"))
    }
}

/// Those of the README in `folder`, in a new project that depends on one crate and on no sibling.
fn run_readme_examples(source: &Source, name: &str, dependency: &str, folder: &Path) -> Result {
    let project = source.home.join(format!("uses-{name}"));
    let manifest = format!(
        "[package]\nname = \"uses-{name}\"\nedition = \"2024\"\n\n\
         [dependencies]\n{}\ntempfile = \"3\"\n",
        source.dependency(dependency)
    );
    write(&project.join("Cargo.toml"), &manifest)?;
    // An example is `no_run` because it leaves files behind, which does no harm here.
    let readme = fs::read_to_string(folder.join("README.md"))?;
    write(&project.join("README.md"), &readme.replace(",no_run", ""))?;
    write(&project.join("src/lib.rs"), "#![doc = include_str!(\"../README.md\")]\n")?;
    run_tests(cargo_in(&project)?.args(["test", "--doc"]))
}

fn use_hashidx(programs: &Path, home: &Path) -> Result {
    let hashidx = |args: &str| {
        output(Command::new(programs.join("hashidx")).args(args.split(' ')).current_dir(home))
    };
    write(&home.join("fruit.tsv"), "apple\tred\nlime\tgreen\n")?;
    hashidx("load fruit fruit.tsv")?;
    hashidx("remove fruit apple")?;
    hashidx("backup fruit copy")?;
    hashidx("check copy")?;
    expect("hashidx get", &hashidx("get fruit lime")?, |printed| printed == "green\n")?;
    expect("hashidx dump", &hashidx("dump copy")?, |printed| printed == "lime\tgreen\n")
}

fn use_bench(programs: &Path, home: &Path) -> Result {
    let mut bench = Command::new(programs.join("dbparts-bench"));
    bench.args(["--quick", "lockmgr/small", "hashjoin/build-60k", "--html", "report.html"]);
    let has_every_arm = |text: &str| crate::ARMS.iter().all(|arm| text.contains(arm));
    expect("dbparts-bench", &output(bench.current_dir(home))?, has_every_arm)?;
    expect("its report", &fs::read_to_string(home.join("report.html"))?, has_every_arm)
}

fn expect(what: &str, text: &str, is_right: impl Fn(&str) -> bool) -> Result {
    if is_right(text) { Ok(()) } else { Err(format!("{what} gave:\n{text}").into()) }
}

fn cargo_in(folder: &Path) -> Result<Command> {
    let mut command = cargo::cargo();
    command.current_dir(folder).env("CARGO_TARGET_DIR", target_dir()?);
    Ok(command)
}

/// One for all these builds, so that each dependency is compiled once.
fn target_dir() -> Result<PathBuf> {
    Ok(cargo::target_dir()?.join("dist"))
}
