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
  bool logs, syncs;
  size_t cache_bytes, rows_max;
};

enum Outcome : int { kDone, kAbsent, kFailed };

constexpr size_t kValueBytes = 8;

struct Calls {
  const char* (*version)();
  void* (*open)(const Setup*);
  Outcome (*insert)(void*, const Row*, size_t count);
  Outcome (*remove)(void*, Bytes key);
  Outcome (*get)(void*, Bytes key, char value[kValueBytes]);
  Outcome (*settle)(void*);
  Outcome (*warm)(void*);
  Outcome (*close)(void*);
};

inline Outcome fail(const std::string& reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  return kFailed;
}
