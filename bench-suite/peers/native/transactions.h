// What src/stores/native/txn.rs calls.
#pragma once

#include <cstdint>

#include "store.h"

struct Posting {
  char key[8];
  uint64_t amount;
};

using FoundRow = void (*)(void* context, Bytes key, Bytes value);

struct TransactionCalls {
  void* (*connect)(void* store);
  Outcome (*transfer)(void* connection, const Posting* two, size_t* retries);
  void (*disconnect)(void* connection);
  void* (*snapshot)(void* store);
  Outcome (*get)(void* snapshot, Bytes key, FoundRow, void* context);
  Outcome (*scan)(void* snapshot, FoundRow, void* context);
  void (*release)(void* snapshot);
};
