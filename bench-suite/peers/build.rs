//! Links the C and C++ peers that this machine has, and sets a `cfg` of each one's name.

use std::env;
use std::path::{Path, PathBuf};

/// A peer, the feature of its suite, its glue in `native/`, and its library.
const NATIVE_PEERS: [(&str, &str, &str, &str); 3] = [
    ("rocksdb", "HASHIDX", "rocksdb.cc", "rocksdb"),
    ("tkrzw", "HASHIDX", "tkrzw.cc", "tkrzw"),
    ("berkeleydb", "LOCKMGR", "berkeleydb.cc", "db"),
];

fn main() {
    println!("cargo::rerun-if-changed=native");
    // So that installing a peer is noticed.
    println!("cargo::rerun-if-changed=/usr/include");
    for (peer, feature, glue, library) in NATIVE_PEERS {
        println!("cargo::rustc-check-cfg=cfg({peer})");
        if env::var_os(format!("CARGO_FEATURE_{feature}")).is_none() {
            continue;
        }
        let glue = Path::new("native").join(glue);
        let mut build = cc::Build::new();
        build.cpp(true).std("c++17").define("NDEBUG", None).file(glue);
        // Only a missing header or compiler makes a peer missing. Any other error stops the build.
        if build.clone().cargo_warnings(false).try_expand().is_ok() {
            build.compile(&format!("{peer}_glue"));
            println!("cargo::rustc-link-lib={library}");
            println!("cargo::rustc-cfg={peer}");
        }
    }
    write_versions();
}

/// Gives the program the `name version` of each crate that it is built with.
fn write_versions() {
    println!("cargo::rerun-if-changed=Cargo.lock");
    let lock = std::fs::read_to_string("Cargo.lock").expect("cargo has written the lock file");
    let packages = lock.split("[[package]]").skip(1).map(|package| {
        package.split('"').skip(1).step_by(2).take(2).collect::<Vec<_>>().join(" ") + "\n"
    });
    let path = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("versions");
    std::fs::write(path, packages.collect::<String>()).expect("the build folder is writable");
}
