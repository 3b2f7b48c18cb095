//! Running the program in a directory of its own.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use hashidx::wal::StoreOptions;
use hashidx::{DEFAULT_NAME, Durability, HashIndex, IndexOptions};
use tempfile::TempDir;

pub type Entries = Vec<(Vec<u8>, Vec<u8>)>;

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With an index in `db` that holds `lines`.
    pub fn loaded(lines: impl AsRef<[u8]>) -> Self {
        let sandbox = Self::new();
        sandbox.feed("load db", lines).exits(0);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `arguments` are separated by spaces.
    pub fn spawn(&self, arguments: &str) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hashidx"));
        command.args(arguments.split(' ')).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn feed(&self, arguments: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.spawn(arguments);
        // The program may stop reading at a bad line.
        _ = child.stdin.take().unwrap().write_all(input.as_ref());
        Ran::from(child)
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.feed(arguments, "")
    }

    /// Opens the index in `name` with no background work, so that a copy is what a kill leaves.
    pub fn open(&self, name: &str, cache_bytes: usize, options: IndexOptions) -> HashIndex {
        let store: StoreOptions = hashidx::store_options(cache_bytes).background(false);
        let store = store.durability(Durability::Written).open(self.path(name)).unwrap();
        options.seed(7).open_in(&store, DEFAULT_NAME).unwrap()
    }

    /// The sorted entries of the index in `name`, as the library reads them.
    pub fn entries(&self, name: &str) -> Entries {
        let index = IndexOptions::new().create(false).open(self.path(name)).unwrap();
        assert_eq!(index.check().unwrap().problems, []);
        sorted(index.scan().map(Result::unwrap))
    }

    /// The files under `name`, by their paths below it.
    pub fn files(&self, name: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let (root, mut files) = (self.path(name), BTreeMap::new());
        let mut pending = vec![root.clone()];
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else {
                files.insert(path.strip_prefix(&root).unwrap().into(), fs::read(&path).unwrap());
            }
        }
        files
    }

    pub fn copy(&self, from: &str, to: &str) {
        for (name, bytes) in self.files(from) {
            write(&self.path(to).join(name), bytes);
        }
    }
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub fn sorted<B: AsRef<[u8]>>(entries: impl IntoIterator<Item = (B, B)>) -> Entries {
    let owned = |(key, value): (B, B)| (key.as_ref().to_vec(), value.as_ref().to_vec());
    let mut entries: Entries = entries.into_iter().map(owned).collect();
    entries.sort_unstable();
    entries
}

pub fn numbered_lines(count: usize) -> String {
    (0..count).map(|number| format!("key {number}\tvalue {number}\n")).collect()
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub bytes: Vec<u8>,
    pub out: String,
    pub err: String,
}

impl From<Child> for Ran {
    fn from(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (out, err) = (text(&output.stdout), text(&output.stderr));
        Self { code: output.status.code(), bytes: output.stdout, out, err }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.out, self.err);
        self
    }

    /// Checks that one of the two streams has `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let is_said = self.out.contains(text) || self.err.contains(text);
        assert!(is_said, "no {text:?} in:\n{}{}", self.out, self.err);
        self
    }

    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.out.lines().collect();
        lines.sort_unstable();
        lines
    }
}
