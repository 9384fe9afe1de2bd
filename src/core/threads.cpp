#include "core/threads.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "core/error.h"
#include "core/system/process.h"

namespace wherry {
namespace {

bool forked = false;

int initial_count() {
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  const bool named = std::getenv("OMP_NUM_THREADS") != nullptr;
  return std::clamp(named ? omp_get_max_threads() : allowed_cpus(), 1, kMaxThreads);
}

std::atomic<int>& chosen() {
  static std::atomic<int> count{initial_count()};
  return count;
}

}  // namespace

int num_threads() { return forked ? 1 : chosen().load(std::memory_order_relaxed); }

void set_num_threads(int count) {
  require(count >= 1 && count <= kMaxThreads, "set_num_threads: expected 1 to {}, got {}",
          kMaxThreads, count);
  chosen() = count;
}

}  // namespace wherry
