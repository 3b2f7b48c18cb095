// RocksDB, in three set-ups that its tuning guide advises for point lookups.
#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/memtablerep.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/snapshot.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/optimistic_transaction_db.h>
#include <rocksdb/utilities/transaction_db.h>
#include <rocksdb/version.h>

#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "store.h"
#include "transactions.h"

namespace {

// Its kind of transactions, if any.
enum class Kind { kPlain, kOptimistic, kPessimistic };

struct Store {
  Kind kind;
  std::unique_ptr<rocksdb::DB> db;
  rocksdb::WriteOptions write;
  rocksdb::ReadOptions read;
};

Store& store(void* handle) { return *static_cast<Store*>(handle); }

rocksdb::Slice slice(Bytes bytes) { return {bytes.data, bytes.size}; }

Bytes bytes(const rocksdb::Slice& slice) { return {slice.data(), slice.size()}; }

Outcome outcome(const rocksdb::Status& status) {
  return status.ok() ? kDone : status.IsNotFound() ? kAbsent : fail(status.ToString());
}

const char* version() {
  static const std::string text = rocksdb::GetRocksVersionAsString();
  return text.c_str();
}

rocksdb::DB* open_db(Kind kind, const rocksdb::Options& options, const std::string& dir) {
  if (kind == Kind::kOptimistic) {
    rocksdb::OptimisticTransactionDB* db = nullptr;
    return outcome(rocksdb::OptimisticTransactionDB::Open(options, dir, &db)) == kDone ? db
                                                                                       : nullptr;
  }
  if (kind == Kind::kPessimistic) {
    rocksdb::TransactionDB* db = nullptr;
    return outcome(rocksdb::TransactionDB::Open(options, {}, dir, &db)) == kDone ? db : nullptr;
  }
  rocksdb::DB* db = nullptr;
  return outcome(rocksdb::DB::Open(options, dir, &db)) == kDone ? db : nullptr;
}

rocksdb::TableFactory* blocks(const Setup& setup) {
  rocksdb::BlockBasedTableOptions table;
  table.data_block_index_type = rocksdb::BlockBasedTableOptions::kDataBlockBinaryAndHash;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  if (setup.layout == Layout::kCached) {
    table.block_cache = rocksdb::NewLRUCache(setup.cache_bytes);
  } else {
    // The guide's set-up for a database in memory that keeps all features.
    table.no_block_cache = true;
    table.block_restart_interval = 4;
  }
  return rocksdb::NewBlockBasedTableFactory(table);
}

// The guide's set-up for a database in memory that gives up ordered scans. Each key is its own
// prefix. The guide's merge after every flush is left out, as it would only slow the writes.
void hash_everything(rocksdb::Options& options) {
  options.prefix_extractor.reset(rocksdb::NewNoopTransform());
  options.table_factory.reset(rocksdb::NewPlainTableFactory());
  options.memtable_factory.reset(rocksdb::NewHashLinkListRepFactory(1000000));
  options.allow_concurrent_memtable_write = false;
  options.memtable_whole_key_filtering = false;
  options.bloom_locality = 1;
}

template <Kind kind>
void* open_store(const Setup* setup) {
  const bool is_mapped = setup->layout != Layout::kCached;
  rocksdb::Options options;
  options.create_if_missing = true;
  options.compression = rocksdb::kNoCompression;
  options.allow_mmap_reads = is_mapped;
  options.optimize_filters_for_hits = !setup->expects_misses;
  options.memtable_whole_key_filtering = true;
  options.memtable_prefix_bloom_size_ratio = 0.02;
  options.max_write_buffer_number = 4;
  options.use_direct_reads = setup->direct_io;
  options.enable_blob_files = setup->keeps_values_apart;
  if (setup->write_buffer_bytes > 0) {
    options.write_buffer_size = setup->write_buffer_bytes;
    options.max_write_buffer_number = 2;
  }
  options.table_factory.reset(blocks(*setup));
  if (setup->layout == Layout::kHashed) hash_everything(options);

  rocksdb::DB* db = open_db(kind, options, slice(setup->dir).ToString());
  if (db == nullptr) return nullptr;
  auto* opened = new Store{kind, std::unique_ptr<rocksdb::DB>(db), {}, {}};
  // Without its log, RocksDB saves its rows when a memtable fills and when it closes.
  opened->write.disableWAL = !setup->logs;
  opened->write.sync = setup->syncs;
  opened->read.verify_checksums = !is_mapped;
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
  auto& [kind, db, write, read] = store(handle);
  rocksdb::PinnableSlice found;
  const Outcome result = outcome(db->Get(read, db->DefaultColumnFamily(), slice(key), &found));
  if (result == kDone) lend(context, {found.data(), found.size()});
  return result;
}

Outcome get_many(void* handle, const Bytes* keys, size_t count, FoundAt lend, void* context) {
  auto& [kind, db, write, read] = store(handle);
  std::vector<rocksdb::Slice> slices(count);
  std::vector<rocksdb::PinnableSlice> values(count);
  std::vector<rocksdb::Status> statuses(count);
  for (size_t at = 0; at < count; at++) slices[at] = slice(keys[at]);
  db->MultiGet(read, db->DefaultColumnFamily(), count, slices.data(), values.data(),
               statuses.data());
  for (size_t at = 0; at < count; at++) {
    const Outcome result = outcome(statuses[at]);
    if (result == kFailed) return result;
    if (result == kDone) lend(context, at, bytes(values[at]));
  }
  return kDone;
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

template <Kind kind>
constexpr Calls kCalls = {version,  open_store<kind>, insert, remove_key, get,
                          get_many, compact,          settle, warm,       close_store};

// Keeps its transaction object from one transfer to the next, which spares the allocations.
struct Connection {
  Store& store;
  std::unique_ptr<rocksdb::Transaction> txn;

  void begin() {
    rocksdb::DB* db = store.db.get();
    rocksdb::Transaction* old = txn.release();
    const auto begin_in = [&](auto* db) { return db->BeginTransaction(store.write, {}, old); };
    txn.reset(store.kind == Kind::kOptimistic
                  ? begin_in(static_cast<rocksdb::OptimisticTransactionDB*>(db))
                  : begin_in(static_cast<rocksdb::TransactionDB*>(db)));
  }

  // GetForUpdate locks the key, or has the commit check it, so the transaction needs no snapshot.
  rocksdb::Status post(const Posting& posting) {
    rocksdb::ColumnFamilyHandle* family = store.db->DefaultColumnFamily();
    const rocksdb::Slice key(posting.key, sizeof posting.key);
    rocksdb::PinnableSlice found;
    const rocksdb::Status status = txn->GetForUpdate(store.read, family, key, &found);
    if (!status.ok()) return status;
    uint64_t balance;
    if (found.size() != sizeof balance) return rocksdb::Status::Corruption("not a balance");
    std::memcpy(&balance, found.data(), sizeof balance);
    balance += posting.amount;
    const rocksdb::Slice value(reinterpret_cast<const char*>(&balance), sizeof balance);
    return txn->Put(family, key, value, /*assume_tracked=*/store.kind == Kind::kPessimistic);
  }
};

void* connect(void* handle) { return new Connection{store(handle), nullptr}; }

Outcome transfer(void* handle, const Posting* two, size_t* retries) {
  auto& connection = *static_cast<Connection*>(handle);
  // Locks that are taken in the order of their keys never deadlock.
  const Posting *first = &two[0], *second = &two[1];
  if (std::memcmp(first->key, second->key, sizeof first->key) > 0) std::swap(first, second);
  for (;; ++*retries) {
    connection.begin();
    rocksdb::Status status = connection.post(*first);
    if (status.ok()) status = connection.post(*second);
    if (status.ok()) status = connection.txn->Commit();
    if (!status.IsBusy() && !status.IsTryAgain() && !status.IsTimedOut()) return outcome(status);
    if (outcome(connection.txn->Rollback()) != kDone) return kFailed;
  }
}

void disconnect(void* handle) { delete static_cast<Connection*>(handle); }

struct Snapshot {
  explicit Snapshot(Store& store) : db(*store.db), held(&db), read(store.read) {
    read.snapshot = held.snapshot();
  }

  rocksdb::DB& db;
  rocksdb::ManagedSnapshot held;
  rocksdb::ReadOptions read;
};

void* take_snapshot(void* handle) { return new Snapshot(store(handle)); }

Outcome get_in_snapshot(void* handle, Bytes key, FoundRow lend, void* context) {
  auto& [db, held, read] = *static_cast<Snapshot*>(handle);
  rocksdb::PinnableSlice found;
  const Outcome result = outcome(db.Get(read, db.DefaultColumnFamily(), slice(key), &found));
  if (result == kDone) lend(context, key, bytes(found));
  return result;
}

Outcome scan(void* handle, FoundRow lend, void* context) {
  auto& [db, held, read] = *static_cast<Snapshot*>(handle);
  std::unique_ptr<rocksdb::Iterator> rows(db.NewIterator(read));
  for (rows->SeekToFirst(); rows->Valid(); rows->Next()) {
    lend(context, bytes(rows->key()), bytes(rows->value()));
  }
  return outcome(rows->status());
}

void release(void* handle) { delete static_cast<Snapshot*>(handle); }

}  // namespace

extern "C" const Calls ROCKSDB_CALLS = kCalls<Kind::kPlain>;
extern "C" const Calls ROCKSDB_OPTIMISTIC_CALLS = kCalls<Kind::kOptimistic>;
extern "C" const Calls ROCKSDB_PESSIMISTIC_CALLS = kCalls<Kind::kPessimistic>;
extern "C" const TransactionCalls ROCKSDB_TRANSACTION_CALLS = {
    connect, transfer, disconnect, take_snapshot, get_in_snapshot, scan, release};
