//! LMDB, through `heed`.
#![allow(unsafe_code)]

use std::path::Path;

use anyhow::Result;
use dbparts_bench::suites::hashidx::{Db, Durability, Engine, Row, Session, Setup, Workload};
use heed::types::Bytes;
use heed::{
    CommitOrAbort, Database, DatabaseFlags, Env, EnvFlags, EnvOpenOptions, RoTxn, RwTxn, WithoutTls,
};

use super::traits::Traits;

/// Besides twice the value.
const MAP_BYTES_PER_ROW: usize = 368;

pub fn version() -> String {
    let heed::LmdbVersion { major, minor, patch, .. } = heed::lmdb_version();
    format!("{major}.{minor}.{patch}, heed {}", crate::versions::version("heed"))
}

pub struct Lmdb {
    pub maps_writably: bool,
}

impl Engine for Lmdb {
    type Db = Open;

    fn format(&self) -> &'static str {
        "lmdb"
    }

    fn supports(&self, workload: &Workload) -> bool {
        Traits { keeps_a_log: false, obeys_cache_size: false }.support(workload)
            && (self.maps_writably || workload.setup.durability == Durability::Sync)
    }

    fn can_open(&self, setup: &Setup) -> bool {
        !setup.direct_io
    }

    fn open(&self, dir: &Path, setup: &Setup) -> Result<Open> {
        let mut flags = EnvFlags::NO_MEM_INIT;
        flags.set(EnvFlags::WRITE_MAP, self.maps_writably);
        flags.set(EnvFlags::NO_SYNC, setup.durability != Durability::Sync);
        let mut options = EnvOpenOptions::new().read_txn_without_tls();
        let map_bytes = (setup.rows_max * (MAP_BYTES_PER_ROW + 2 * setup.value_bytes))
            .next_multiple_of(64 << 20);
        options.map_size(map_bytes).max_readers(8192);
        // SAFETY: nothing else opens or changes this scratch directory, and the flags only risk
        // the data in a crash.
        let env = unsafe { options.flags(flags).open(dir)? };
        let rows = env.create_databases_and_commit(env.write_txn()?, |opener, txn| {
            let mut options = opener.database_options().types::<Bytes, Bytes>();
            if setup.keeps_duplicates {
                options.flags(DatabaseFlags::DUP_SORT | DatabaseFlags::DUP_FIXED);
            }
            options.create(txn).map(CommitOrAbort::<_, ()>::Commit)
        })?;
        Ok(Open { rows: rows.unwrap_commit(), env })
    }
}

pub struct Open {
    pub(super) env: Env<WithoutTls>,
    pub(super) rows: Database<'static, Bytes, Bytes>,
}

impl Db for Open {
    type Session<'a> = Connection<'a>;

    fn session(&self) -> Result<Connection<'_>> {
        Ok(Connection { db: self, snapshot: None })
    }

    fn warm(&mut self) -> Result<()> {
        let txn = self.env.read_txn()?;
        Ok(self.rows.iter(&txn)?.try_for_each(|row| row.map(drop))?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.env.force_sync()?)
    }

    fn close(self) -> Result<()> {
        let (path, bytes) = (self.env.path().join("data.mdb"), self.used_bytes());
        self.env.prepare_for_closing().wait();
        // A writable map makes the file as long as the map, and a copy would fill its holes.
        Ok(std::fs::File::options().write(true).open(path)?.set_len(bytes)?)
    }
}

impl Open {
    fn used_bytes(&self) -> u64 {
        (self.env.info().last_page_number as u64 + 1)
            * u64::from(self.env.unnamed_database_stat().page_size)
    }
}

pub struct Connection<'a> {
    db: &'a Open,
    /// Kept from one lookup to the next, until this session writes.
    snapshot: Option<RoTxn<'a, WithoutTls>>,
}

impl Connection<'_> {
    fn commit(&mut self, change: impl FnOnce(&mut RwTxn<'_>) -> heed::Result<()>) -> Result<()> {
        self.snapshot = None;
        let mut txn = self.db.env.write_txn()?;
        change(&mut txn)?;
        Ok(txn.commit()?)
    }
}

impl Session for Connection<'_> {
    fn insert(&mut self, rows: &[Row<impl AsRef<[u8]>>]) -> Result<()> {
        let table = self.db.rows;
        self.commit(|txn| {
            rows.iter().try_for_each(|row| table.put(txn, &row.key, row.value.as_ref()))
        })
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        let table = self.db.rows;
        self.commit(|txn| table.delete(txn, key).map(drop))
    }

    fn remove_value(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let table = self.db.rows;
        self.commit(|txn| table.delete_one_duplicate(txn, key, value).map(drop))
    }

    fn values(&mut self, key: &[u8], mut found: impl FnMut(&[u8])) -> Result<()> {
        let txn = self.db.env.read_txn()?;
        let mut values = self.db.rows.get_duplicates(&txn, key)?.into_iter().flatten();
        Ok(values.try_for_each(|row| row.map(|(_, value)| found(value)))?)
    }

    #[inline]
    fn get<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let snapshot = match &self.snapshot {
            Some(snapshot) => snapshot,
            None => self.snapshot.insert(self.db.env.read_txn()?),
        };
        Ok(self.db.rows.get(snapshot, key)?.map(read))
    }

    /// An open snapshot keeps the other writers from reusing pages.
    fn drain(&mut self) -> Result<()> {
        self.snapshot = None;
        Ok(())
    }
}
