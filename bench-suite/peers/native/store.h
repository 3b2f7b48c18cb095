// What src/stores/native/mod.rs calls. Each store's file defines a table of these functions.
#pragma once

#include <cstddef>
#include <cstdio>
#include <string>

struct Bytes {
  const char* data;
  size_t size;
};

struct Row {
  Bytes key, value;
};

// Where a store that has a choice keeps what it reads.
enum class Layout : int { kCached, kMapped, kHashed };

struct Setup {
  Bytes dir;
  Layout layout;
  bool logs, syncs, direct_io, keeps_values_apart, expects_misses;
  size_t cache_bytes, write_buffer_bytes, rows_max;
};

enum Outcome : int { kDone, kAbsent, kFailed };

using Found = void (*)(void* context, Bytes value);

using FoundAt = void (*)(void* context, size_t at, Bytes value);

struct Calls {
  const char* (*version)();
  void* (*open)(const Setup*);
  Outcome (*insert)(void*, const Row*, size_t count);
  Outcome (*remove)(void*, Bytes key);
  Outcome (*get)(void*, Bytes key, Found, void* context);
  // Null if the store has no call for that.
  Outcome (*get_many)(void*, const Bytes* keys, size_t count, FoundAt, void* context);
  Outcome (*compact)(void*);
  Outcome (*settle)(void*);
  Outcome (*warm)(void*);
  Outcome (*close)(void*);
};

inline Outcome fail(const std::string& reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  return kFailed;
}
