//! What a standby makes of streams that are damaged, foreign, cut short or slow.

use std::io::{Read, Write};
use std::thread;

use pagecache::fs::SimDisk;
use wal::{Durability, Lsn, Standby, Store, StoreError, StoreFile, StreamFault};

use crate::standby::{catch_up, standby_of, stream_bytes};
use crate::support::*;

struct Pair {
    primary: Store,
    file: StoreFile,
    standby: Standby,
    from: Lsn,
}

impl Pair {
    /// The standby lacks one commit, which makes its page 1.
    fn new() -> Self {
        let (disk, primary, file) = new_store(1);
        let (_, standby): (SimDisk, _) = standby_of(&primary, &disk);
        let from = primary.position();
        add(&primary, &file, &[(0, 1)]).unwrap();
        Self { primary, file, standby, from }
    }

    fn seen(&self) -> i64 {
        get(&self.standby.store().files()[0], 0)
    }
}

#[test]
fn damage_to_any_byte_is_noticed() {
    let pair = Pair::new();
    let stream = stream_bytes(&pair.primary, pair.from);
    for at in 0..stream.len() {
        let mut damaged = stream.clone();
        damaged[at] ^= 0x10;
        let applied = pair.standby.apply(&damaged[..]);
        assert_fails!(applied, StoreError::Stream(StreamFault::Damaged { offset, .. }) if offset <= at as u64);
    }
    let text = pair.standby.apply(&b"hello"[..]);
    assert_fails!(text, StoreError::Stream(StreamFault::Damaged { offset: 0, .. }));
    pair.standby.apply(&stream[..]).unwrap();
    assert_eq!(pair.seen(), 1);
}

#[test]
fn a_stream_cut_short_at_any_byte_is_noticed() {
    let pair = Pair::new();
    let stream = stream_bytes(&pair.primary, pair.from);
    for at in 0..stream.len() {
        let applied = pair.standby.apply(&stream[..at]);
        assert_fails!(applied, StoreError::Stream(StreamFault::Truncated { offset, .. }) if offset == at as u64);
    }
    assert_eq!(pair.seen(), 1, "whole batches are kept, and applied once");
}

#[test]
fn a_foreign_stream_or_one_with_a_gap_is_refused() {
    let (pair, other) = (Pair::new(), Pair::new());
    assert_fails!(
        catch_up(&pair.standby, &other.primary),
        StoreError::Stream(StreamFault::Foreign)
    );
    let later = pair.standby.apply(pair.primary.ship(pair.primary.position()).unwrap());
    assert_fails!(later, StoreError::Stream(StreamFault::Gap { .. }));
    assert_eq!(pair.seen(), 0);
}

#[test]
fn a_live_stream_holds_only_what_is_synced() {
    let pair = Pair::new();
    let mut stream = pair.primary.ship(pair.from).unwrap().follow();
    let lsn =
        add(&pair.primary.with_durability(Durability::Written), &pair.file, &[(0, 1)]).unwrap();
    let mut received = Vec::new();
    let mut receive = |frames| {
        for _ in 0..frames {
            let mut frame = [0; 4096];
            let bytes = stream.read(&mut frame).unwrap();
            received.extend_from_slice(&frame[..bytes]);
        }
        assert!(pair.standby.apply(&received[..]).is_err());
        pair.seen()
    };
    assert_eq!(receive(3), 1);
    pair.primary.wait(lsn, Durability::Sync).unwrap();
    assert_eq!(receive(1), 2);
}

#[test]
fn a_live_stream_ends_cleanly_when_the_primary_closes() {
    let pair = Pair::new();
    let stream = pair.primary.ship(pair.from).unwrap().follow();
    thread::scope(|scope| {
        let applying = scope.spawn(|| pair.standby.apply(stream));
        add(&buffered(&pair.primary), &pair.file, &[(0, 1)]).unwrap();
        pair.primary.close().unwrap();
        assert_eq!(applying.join().unwrap().unwrap(), pair.primary.position());
    });
    assert_eq!(pair.seen(), 2);
}

#[test]
fn a_new_stream_takes_over_from_one_that_hangs() {
    let pair = Pair::new();
    let old = stream_bytes(&pair.primary, pair.from);
    let (reader, mut writer) = std::io::pipe().unwrap();
    thread::scope(|scope| {
        let hanging = scope.spawn(|| pair.standby.apply(reader));
        writer.write_all(&old[..old.len() - 1]).unwrap();
        assert!(pair.standby.wait_applied(pair.primary.position(), WATCHDOG));
        add(&pair.primary, &pair.file, &[(0, 1)]).unwrap();
        catch_up(&pair.standby, &pair.primary).unwrap();
        writer.write_all(&old[old.len() - 1..]).unwrap();
        assert_fails!(hanging.join().unwrap(), StoreError::Stream(StreamFault::Superseded));
    });
    assert_eq!(pair.seen(), 2);
}

#[test]
fn a_stream_that_the_log_is_trimmed_past_fails() {
    let pair = Pair::new();
    let stream = pair.primary.ship(pair.from).unwrap();
    pair.primary.release_log("standby").unwrap();
    pair.primary.checkpoint().unwrap();
    assert_fails!(pair.standby.apply(stream), StoreError::Stream(StreamFault::Read(_)));
}
