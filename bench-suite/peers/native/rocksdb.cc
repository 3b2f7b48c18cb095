// RocksDB, set up for point lookups as its tuning guide advises.
#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/version.h>

#include <memory>

#include "store.h"

namespace {

struct Store {
  std::unique_ptr<rocksdb::DB> db;
  rocksdb::WriteOptions write;
  rocksdb::ReadOptions read;
};

Store& store(void* handle) { return *static_cast<Store*>(handle); }

rocksdb::Slice slice(Bytes bytes) { return {bytes.data, bytes.size}; }

Outcome outcome(const rocksdb::Status& status) {
  return status.ok() ? kDone : status.IsNotFound() ? kAbsent : fail(status.ToString());
}

const char* version() {
  static const std::string text = rocksdb::GetRocksVersionAsString();
  return text.c_str();
}

void* open_store(const Setup* setup) {
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::NewLRUCache(setup->cache_bytes);
  table.data_block_index_type = rocksdb::BlockBasedTableOptions::kDataBlockBinaryAndHash;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  rocksdb::Options options;
  options.create_if_missing = true;
  options.compression = rocksdb::kNoCompression;
  options.optimize_filters_for_hits = true;
  options.memtable_whole_key_filtering = true;
  options.memtable_prefix_bloom_size_ratio = 0.02;
  options.max_write_buffer_number = 4;
  options.use_direct_reads = setup->direct_io;
  options.enable_blob_files = setup->keeps_values_apart;
  if (setup->write_buffer_bytes > 0) {
    options.write_buffer_size = setup->write_buffer_bytes;
    options.max_write_buffer_number = 2;
  }
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));

  rocksdb::DB* db = nullptr;
  if (outcome(rocksdb::DB::Open(options, slice(setup->dir).ToString(), &db)) != kDone) {
    return nullptr;
  }
  auto* opened = new Store{std::unique_ptr<rocksdb::DB>(db), {}, {}};
  // Without its log, RocksDB saves its rows when a memtable fills and when it closes.
  opened->write.disableWAL = !setup->logs;
  opened->write.sync = setup->syncs;
  return opened;
}

Outcome insert(void* handle, const Row* rows, size_t count) {
  thread_local rocksdb::WriteBatch batch;
  batch.Clear();
  for (size_t at = 0; at < count; at++) batch.Put(slice(rows[at].key), slice(rows[at].value));
  return outcome(store(handle).db->Write(store(handle).write, &batch));
}

Outcome remove_key(void* handle, Bytes key) {
  return outcome(store(handle).db->Delete(store(handle).write, slice(key)));
}

Outcome get(void* handle, Bytes key, Found lend, void* context) {
  auto& [db, write, read] = store(handle);
  rocksdb::PinnableSlice found;
  const Outcome result = outcome(db->Get(read, db->DefaultColumnFamily(), slice(key), &found));
  if (result == kDone) lend(context, {found.data(), found.size()});
  return result;
}

// One sorted run is the quickest to read.
Outcome compact(void* handle) {
  return outcome(store(handle).db->CompactRange({}, nullptr, nullptr));
}

Outcome settle(void* handle) { return outcome(store(handle).db->Flush({})); }

Outcome warm(void* handle) {
  std::unique_ptr<rocksdb::Iterator> rows(store(handle).db->NewIterator(store(handle).read));
  for (rows->SeekToFirst(); rows->Valid();) rows->Next();
  return outcome(rows->status());
}

Outcome close_store(void* handle) {
  return outcome(std::unique_ptr<Store>(&store(handle))->db->Close());
}

}  // namespace

extern "C" const Calls ROCKSDB_CALLS = {version, open_store, insert, remove_key, get,
                                        compact, settle,     warm,   close_store};
