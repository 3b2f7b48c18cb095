// Berkeley DB's lock subsystem alone, for src/locks/berkeleydb.rs. Errors are its own codes.
#include <db.h>

#include <cstdint>
#include <vector>

// Room for 256 threads that each hold the widest transaction's locks.
constexpr uint32_t kLocksMax = 100000;
constexpr uint32_t kLocksAtFirst = 4096;

extern "C" {

const char* berkeleydb_version() {
  static char text[32];
  snprintf(text, sizeof text, "%d.%d.%d", DB_VERSION_MAJOR, DB_VERSION_MINOR, DB_VERSION_PATCH);
  return text;
}

int berkeleydb_open(uint32_t partitions, DB_ENV** opened) {
  int error = db_env_create(opened, 0);
  if (error) return error;
  DB_ENV* env = *opened;
  (void)((error = env->set_lk_partitions(env, partitions)) ||
         (error = env->set_lk_max_locks(env, kLocksMax)) ||
         (error = env->set_lk_max_objects(env, kLocksMax)) ||
         (error = env->set_memory_init(env, DB_MEM_LOCK, kLocksAtFirst)) ||
         (error = env->set_memory_init(env, DB_MEM_LOCKOBJECT, kLocksAtFirst)) ||
         (error = env->set_lk_tablesize(env, kLocksAtFirst)) ||
         (error = env->set_lk_detect(env, DB_LOCK_DEFAULT)) ||
         (error = env->open(env, nullptr, DB_CREATE | DB_INIT_LOCK | DB_PRIVATE | DB_THREAD, 0)));
  if (error) env->close(env, 0);
  return error;
}

void berkeleydb_close(DB_ENV* env) { env->close(env, 0); }

int berkeleydb_locker(DB_ENV* env, uint32_t* locker) { return env->lock_id(env, locker); }

// Takes all the locks in one call. Returns -1 for a refusal or a deadlock.
int berkeleydb_lock(DB_ENV* env, uint32_t locker, const uint64_t* objects, size_t count,
                    bool is_exclusive, bool may_wait) {
  thread_local std::vector<DBT> names;
  thread_local std::vector<DB_LOCKREQ> requests;
  names.resize(count);
  requests.resize(count);
  for (size_t at = 0; at < count; at++) {
    names[at].data = const_cast<uint64_t*>(&objects[at]);
    names[at].size = sizeof(uint64_t);
    requests[at].op = DB_LOCK_GET;
    requests[at].mode = is_exclusive ? DB_LOCK_WRITE : DB_LOCK_READ;
    requests[at].obj = &names[at];
  }
  const int flags = may_wait ? 0 : DB_LOCK_NOWAIT;
  const int error = env->lock_vec(env, locker, flags, requests.data(), count, nullptr);
  return error == DB_LOCK_DEADLOCK || error == DB_LOCK_NOTGRANTED ? -1 : error;
}

int berkeleydb_release_all(DB_ENV* env, uint32_t locker) {
  DB_LOCKREQ request = {};
  request.op = DB_LOCK_PUT_ALL;
  return env->lock_vec(env, locker, 0, &request, 1, nullptr);
}
}
