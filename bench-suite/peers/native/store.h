// What src/stores/native.rs calls. Each store's file defines a table of these functions.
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

struct Setup {
  Bytes dir;
  bool logs, syncs, direct_io, keeps_values_apart;
  size_t cache_bytes, write_buffer_bytes, rows_max;
};

enum Outcome : int { kDone, kAbsent, kFailed };

using Found = void (*)(void* context, Bytes value);

struct Calls {
  const char* (*version)();
  void* (*open)(const Setup*);
  Outcome (*insert)(void*, const Row*, size_t count);
  Outcome (*remove)(void*, Bytes key);
  Outcome (*get)(void*, Bytes key, Found, void* context);
  Outcome (*compact)(void*);
  Outcome (*settle)(void*);
  Outcome (*warm)(void*);
  Outcome (*close)(void*);
};

inline Outcome fail(const std::string& reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  return kFailed;
}
