#include "runtime/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <mutex>

#include "core/threads.h"
#include "core/tracking/trace.h"
#include "kernels/support/parallel.h"
#include "runtime/runtime.h"

namespace wherry::runtime {
namespace {

constexpr int64_t kPagesAThread = 2048;

void reclaim(int64_t bytes);

struct Idle {
  Idle() { memory::set_reclaim_hook(reclaim); }

  std::mutex mutex;  // Never held while anything slow runs.
  Block block;
  int64_t resident = 0;
};

// Never destroyed: the allocator may ask for the arena during exit.
Idle& idle() {
  static auto* shared = new Idle;
  return *shared;
}

int64_t page_bytes() { return sysconf(_SC_PAGESIZE); }

// A tensor that is small beside the arena, such as the next batch, costs it only as many pages.
// Giving it up whole would make the next call fault all of it in again.
void reclaim(int64_t bytes) {
  constexpr int64_t kSmallShare = 8;
  if (ArenaLease arena; arena.resident_bytes() >= kSmallShare * bytes) {
    return arena.trim_to(arena.resident_bytes() - bytes);
  }
  release_arena();
}

}  // namespace

ArenaLease::ArenaLease() {
  const std::scoped_lock lock(idle().mutex);
  block_ = std::move(idle().block);
  resident_ = std::exchange(idle().resident, 0);
}

ArenaLease::~ArenaLease() {
  const std::scoped_lock lock(idle().mutex);
  if (block_.bytes() < idle().block.bytes()) return;
  std::swap(idle().block, block_);
  idle().resident = resident_;
}

void ArenaLease::discard() {
  // The allocator must not keep a block that it takes for resident when it is not.
  trim_to(0);
  block_ = Block();
  resident_ = 0;
}

std::byte* ArenaLease::reserve(int64_t bytes) {
  if (block_.data() == nullptr || (block_.bytes() < bytes && !block_.grow_arena(bytes))) {
    discard();
    block_ = Block::for_arena(bytes);
  }
  if (resident_ >= bytes) return block_.data();
  // The kernel clears each page in the thread that first touches it.
  const int64_t page = page_bytes();
  const int64_t pages = (bytes - resident_ + page - 1) / page;
  const auto parts = static_cast<int>(std::clamp<int64_t>(pages / kPagesAThread, 1, num_threads()));
  std::byte* first = block_.data() + resident_;
  kernels::run_parts(parts, [&](int part) {
    for (int64_t i = pages * part / parts; i < pages * (part + 1) / parts; ++i) {
      first[i * page] = std::byte{0};
    }
  });
  resident_ += pages * page;
  return block_.data();
}

void ArenaLease::trim_to(int64_t bytes) {
  if (block_.bytes() < kLargeBlockBytes) return;
  // Whole huge pages go, or the kernel would fill the rest of one in again.
  constexpr int64_t kHugePage = 2 << 20;
  const int64_t kept = std::min(std::max<int64_t>(bytes, 0), resident_) / kHugePage * kHugePage;
  if (bytes >= resident_) return;
  madvise(block_.data() + kept, block_.bytes() - kept, MADV_DONTNEED);
  resident_ = kept;
}

int64_t idle_arena_bytes() {
  const std::scoped_lock lock(idle().mutex);
  return idle().resident;
}

void release_arena() {
  Block released;
  {
    const std::scoped_lock lock(idle().mutex);
    released = std::move(idle().block);
    idle().resident = 0;
  }
  trace::Sink* sink = trace::sink();
  if (sink != nullptr && released.data() != nullptr) sink->arena(0, 0);
}

}  // namespace wherry::runtime
