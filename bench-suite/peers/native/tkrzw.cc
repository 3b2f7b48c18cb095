// Tkrzw's HashDBM on a mapped file, with as many buckets as its manual advises.
#include <tkrzw_dbm_hash.h>

#include <memory>

#include "store.h"

namespace {

struct Store {
  tkrzw::HashDBM db;
  bool syncs;
};

Store& store(void* handle) { return *static_cast<Store*>(handle); }

std::string_view view(Bytes bytes) { return {bytes.data, bytes.size}; }

Outcome outcome(const tkrzw::Status& status) {
  return status.IsOK() ? kDone : fail(tkrzw::ToString(status));
}

// Reads a value in place, where Get would make a string of it.
struct Reader : tkrzw::DBM::RecordProcessor {
  Found lend = nullptr;
  void* context = nullptr;
  Outcome result = kAbsent;

  std::string_view ProcessFull(std::string_view, std::string_view value) override {
    lend(context, {value.data(), value.size()});
    result = kDone;
    return NOOP;
  }
};

const char* version() { return tkrzw::PACKAGE_VERSION; }

void* open_store(const Setup* setup) {
  tkrzw::HashDBM::TuningParameters tuning;
  tuning.num_buckets = setup->rows_max * 2;
  auto opened = std::make_unique<Store>();
  opened->syncs = setup->syncs;
  const std::string path = std::string(view(setup->dir)) + "/rows.tkh";
  const auto status = opened->db.OpenAdvanced(path, true, tkrzw::File::OPEN_DEFAULT, tuning);
  return outcome(status) == kDone ? opened.release() : nullptr;
}

Outcome commit(Store& store) { return store.syncs ? outcome(store.db.Synchronize(true)) : kDone; }

Outcome insert(void* handle, const Row* rows, size_t count) {
  for (size_t at = 0; at < count; at++) {
    const auto status = store(handle).db.Set(view(rows[at].key), view(rows[at].value));
    if (!status.IsOK()) return outcome(status);
  }
  return commit(store(handle));
}

Outcome remove_key(void* handle, Bytes key) {
  const auto status = store(handle).db.Remove(view(key));
  return status.IsOK() ? commit(store(handle)) : outcome(status);
}

Outcome get(void* handle, Bytes key, Found lend, void* context) {
  Reader reader;
  reader.lend = lend;
  reader.context = context;
  const auto status = store(handle).db.Process(view(key), &reader, false);
  return status.IsOK() ? reader.result : outcome(status);
}

Outcome compact(void*) { return kDone; }

Outcome settle(void* handle) { return outcome(store(handle).db.Synchronize(true)); }

// Maps in every page of the records, and of the buckets.
Outcome warm(void* handle) {
  tkrzw::File* file = store(handle).db.GetInternalFile();
  char byte;
  for (int64_t at = 0; at < file->GetSizeSimple(); at += 4096) {
    if (!file->Read(at, &byte, 1).IsOK()) return fail("cannot read the file");
  }
  return kDone;
}

Outcome close_store(void* handle) {
  return outcome(std::unique_ptr<Store>(&store(handle))->db.Close());
}

}  // namespace

extern "C" const Calls TKRZW_CALLS = {version, open_store, insert, remove_key, get,
                                      nullptr, compact,    settle, warm,       close_store};
