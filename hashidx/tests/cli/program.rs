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

    /// With an index in `db` that holds `entries`.
    pub fn holding(entries: &Entries) -> Self {
        let sandbox = Self::new();
        let index = sandbox.open("db", 8 << 20, IndexOptions::new());
        entries.iter().for_each(|(key, value)| _ = index.insert(key, value).unwrap());
        index.close().unwrap();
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

    /// Feeds `start` and then up to 256 MiB of `filler`. Also returns how much the program took.
    pub fn flood(&self, arguments: &str, start: &str, filler: &str) -> (Ran, usize) {
        let (mut child, block) = (self.spawn(arguments), filler.repeat((64 << 10) / filler.len()));
        let mut input = child.stdin.take().unwrap();
        input.write_all(start.as_bytes()).unwrap();
        let blocks = (0..4096).take_while(|_| input.write_all(block.as_bytes()).is_ok()).count();
        drop(input);
        (Ran::from(child), blocks * block.len())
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

/// The entries that `load` with `options` makes of `input`.
#[track_caller]
pub fn loads(options: &str, input: impl AsRef<[u8]>) -> Entries {
    let sandbox = Sandbox::new();
    sandbox.feed(format!("load db {options}").trim_end(), input).exits(0);
    sandbox.entries("db")
}

/// Checks that `load` with `options` refuses `input`, and stores none of it.
#[track_caller]
pub fn refuses(options: &str, input: impl AsRef<[u8]>) -> Ran {
    let sandbox = Sandbox::new();
    let ran = sandbox.feed(format!("load db {options}").trim_end(), input).exits(2);
    assert!(!sandbox.path("db").exists() || sandbox.entries("db").is_empty());
    ran.says("nothing was stored")
}

/// In both byte orders, with a mark.
pub fn in_utf16(text: &str) -> [Vec<u8>; 2] {
    let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
    [u16::to_le_bytes, u16::to_be_bytes].map(|bytes_of| units().flat_map(bytes_of).collect())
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

/// Different entries of any bytes, with keys that repeat. No key or value is empty.
pub fn binary_entries(count: usize, bytes_max: usize) -> Entries {
    let mut random = fastrand::Rng::with_seed(count as u64);
    let mut bytes = || (0..random.usize(1..=bytes_max)).map(|_| random.u8(..)).collect::<Vec<_>>();
    let keys: Vec<_> = (0..count / 2).map(|_| bytes()).collect();
    let mut entries = sorted(keys.into_iter().cycle().take(count).map(|key| (key, bytes())));
    entries.dedup();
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
