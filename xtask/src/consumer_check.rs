//! What it takes to get at the crates from outside the checkout.

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

use crate::Result;
use crate::cargo::{self, run};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A temporary folder, outside the checkout and so outside its workspace and its cargo settings.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn create() -> Result<Self> {
        let path = env::temp_dir().join(format!("dbparts-dist-{}", process::id()));
        fs::create_dir(&path)?;
        Ok(Self(path))
    }

    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        fs::create_dir(&path)?;
        Ok(path)
    }

    /// Makes a new repository of the files as they are, committed or not, and returns its URL.
    pub fn repository(&self) -> Result<String> {
        let repository = self.folder("dbparts.git")?;
        for args in ["init --quiet", "add --all", "commit --quiet --no-verify --message=dbparts"] {
            let mut git = Command::new("git");
            git.args(["-c", "user.name=dist", "-c", "user.email=", "-c", "commit.gpgsign=false"]);
            git.arg("--git-dir").arg(&repository).arg("--work-tree").arg(cargo::root());
            run(git.args(args.split(' ')).current_dir(cargo::root()))?;
        }
        Ok(format!("file://{}", repository.display()))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Unpacks into `home` what `cargo package` left in `target_dir`, and returns the package's folder.
pub fn unpack(package: &str, target_dir: &Path, home: &Path) -> Result<PathBuf> {
    let folder = format!("{package}-{VERSION}");
    let archive = target_dir.join(format!("package/{folder}.crate"));
    // With fresh times, or cargo would take a changed file for the one it built before.
    run(Command::new("tar").arg("-xmzf").arg(archive).current_dir(home))?;
    Ok(home.join(folder))
}

pub fn write(path: &Path, text: &str) -> Result {
    fs::create_dir_all(path.parent().expect("a file lies in a folder"))?;
    Ok(fs::write(path, text)?)
}
