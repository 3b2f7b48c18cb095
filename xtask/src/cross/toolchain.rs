//! A Rust that can build for other systems.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;
use crate::cargo::{self, output, run};

const VERSION: &str = env!("CARGO_PKG_RUST_VERSION");

/// Cargo with the words of `args`, for each of `targets`. It installs what is missing, and builds in
/// a folder that outlives the checkout.
pub fn command(args: &str, targets: &[&str]) -> Result<Command> {
    let folder = cargo::cache_dir()?.join("cross");
    let conda = folder.join(format!("rust-{VERSION}"));
    let is_usual = has_std_for(targets)? || !is_installed(&conda) && add_with_rustup(targets);
    let mut command = if is_usual { cargo::cargo() } else { conda_cargo(&conda, targets)? };
    command.current_dir(cargo::root()).env("CARGO_TARGET_DIR", folder.join("target"));
    command.args(args.split_whitespace()).args(targets.iter().map(|it| format!("--target={it}")));
    command.args((!is_usual).then_some("-Zbuild-std"));
    Ok(command)
}

fn has_std_for(targets: &[&str]) -> Result<bool> {
    let sysroot = output(Command::new("rustc").args(["--print", "sysroot"]))?;
    Ok(targets.iter().all(|target| libraries(sysroot.trim_end().as_ref(), target).exists()))
}

fn libraries(sysroot: &Path, target: &str) -> PathBuf {
    sysroot.join("lib/rustlib").join(target).join("lib")
}

fn add_with_rustup(targets: &[&str]) -> bool {
    run(Command::new("rustup").args(["target", "add"]).args(targets)).is_ok()
}

fn sources(conda: &Path) -> PathBuf {
    conda.join("lib/rustlib/src/rust/library")
}

fn is_installed(conda: &Path) -> bool {
    conda.join("bin/cargo").exists() && sources(conda).exists()
}

/// conda-forge lacks the standard library of some targets, so this cargo builds each from source.
fn conda_cargo(conda: &Path, targets: &[&str]) -> Result<Command> {
    if !is_installed(conda) {
        let mut create = Command::new("micromamba");
        create.args("create --yes --quiet --override-channels --channel conda-forge".split(' '));
        create
            .arg("--prefix")
            .arg(conda)
            .args(["rust", "rust-src"].map(|it| format!("{it}={VERSION}")));
        run(&mut create).map_err(|error| {
            format!(
                "there is no standard library for {0}. Run `rustup target add {0}`, or install \
                 micromamba, which can get Rust from conda-forge (micromamba: {error})",
                targets.join(" ")
            )
        })?;
    }
    for target in targets.iter().filter(|target| target.ends_with("windows-gnu")) {
        build_startup_objects(conda, target)?;
    }
    conda_tool(conda, "cargo")
}

/// Without what rustup has set for its own toolchain, and with the unstable options.
fn conda_tool(conda: &Path, name: &str) -> Result<Command> {
    let (bin, path) = (conda.join("bin"), env::var_os("PATH").unwrap_or_default());
    let mut command = Command::new(bin.join(name));
    command.env("PATH", env::join_paths([bin].into_iter().chain(env::split_paths(&path)))?);
    command.env_remove("CARGO").env_remove("LD_LIBRARY_PATH").env_remove("RUSTUP_TOOLCHAIN");
    command.env("RUSTC_BOOTSTRAP", "1");
    Ok(command)
}

/// Every MinGW program is linked with these, and `-Zbuild-std` leaves them out.
fn build_startup_objects(conda: &Path, target: &str) -> Result {
    ["rsbegin", "rsend"].iter().try_for_each(|name| {
        let mut rustc = conda_tool(conda, "rustc")?;
        rustc.args(["--emit=obj", "--cap-lints=allow", "--target", target, "--out-dir"]);
        rustc
            .arg(libraries(conda, target))
            .arg(sources(conda).join(format!("rtstartup/{name}.rs")));
        run(&mut rustc)
    })
}
