#include "core/allocator.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "core/error.h"
#include "core/system/process.h"

namespace wherry {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kHugePage = 2 << 20;

std::atomic<int64_t> allocated_bytes{0};
std::atomic<int64_t> peak_bytes{0};
std::atomic<int64_t> gap_bytes{0};
void (*reclaim_hook)(int64_t) = nullptr;

int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

int64_t page_size() {
  static const int64_t size = sysconf(_SC_PAGESIZE);
  return size;
}

[[noreturn]] void out_of_memory(int64_t bytes) {
  fail(ErrorKind::Memory, "cannot allocate {}: the system has no room, with {} of tensors in use",
       format_size(bytes), format_size(memory::allocated()));
}

// Huge pages make faults and TLB misses rare. They lie wholly inside the block, so they never make
// more than the block resident.
std::byte* map_pages(int64_t size) {
  const int64_t slack = size >= kHugePage ? kHugePage : 0;
  void* mapped =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  // Besides keeping core dumps small, this marks the mapping for the profiler.
  madvise(mapped, size + slack, MADV_DONTDUMP);
  auto* start = static_cast<std::byte*>(mapped);
  if (slack == 0) return start;
  const auto address = reinterpret_cast<int64_t>(start);
  const int64_t lead = round_up(address, kHugePage) - address;
  if (lead > 0) munmap(start, lead);
  munmap(start + lead + size, slack - lead);
  madvise(start + lead, size, MADV_HUGEPAGE);
  return start + lead;
}

// Large blocks. Freed ones are kept, but kept and live together never pass the most that has
// been live.
class PageCache {
 public:
  // A kept block, or null if the system should be asked.
  std::byte* take(int64_t size) {
    const std::scoped_lock lock(mutex_);
    const auto fit = kept_.lower_bound(size);
    if (fit == kept_.end()) return nullptr;
    const auto [found, data] = *fit;
    // Cutting up a much larger block would cost its next user the page faults.
    if (found > 2 * size && live_ + kept_bytes_ + size <= high_water_) return nullptr;
    kept_.erase(fit);
    kept_bytes_ -= found;
    keep(data + size, found - size);
    add_live(size);
    return data;
  }

  std::byte* map(int64_t size) {
    const std::scoped_lock lock(mutex_);
    shrink_to(std::max<int64_t>(high_water_ - live_ - size, 0));
    std::byte* data = map_pages(size);
    if (data == nullptr) {
      shrink_to(0);
      data = map_pages(size);
    }
    if (data != nullptr) add_live(size);
    return data;
  }

  // Null, with the block unchanged, if the system refuses.
  std::byte* grow(std::byte* data, int64_t size, int64_t wanted) {
    const std::scoped_lock lock(mutex_);
    shrink_to(std::max<int64_t>(high_water_ - live_ - (wanted - size), 0));
    std::byte* place = map_pages(wanted);
    if (place == nullptr) return nullptr;
    // A failure may or may not have unmapped `place`, which has no pages, so it is left alone.
    if (mremap(data, size, wanted, MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED) {
      return nullptr;
    }
    madvise(place, wanted, MADV_HUGEPAGE);
    add_live(wanted - size);
    return place;
  }

  void give(std::byte* data, int64_t size) {
    const std::scoped_lock lock(mutex_);
    live_ -= size;
    keep(data, size);
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
    high_water_ = live_;
  }

  int64_t kept_bytes() const { return kept_bytes_; }

 private:
  void add_live(int64_t size) {
    live_ += size;
    high_water_ = std::max(high_water_, live_);
  }

  void keep(std::byte* data, int64_t size) {
    if (size >= kLargeBlockBytes) {
      kept_.emplace(size, data);
      kept_bytes_ += size;
    } else if (size > 0) {
      munmap(data, size);
    }
  }

  void shrink_to(int64_t limit) {
    while (kept_bytes_ > limit) {
      const auto [size, data] = *kept_.begin();
      munmap(data, size);
      kept_bytes_ -= size;
      kept_.erase(kept_.begin());
    }
  }

  std::mutex mutex_;
  std::multimap<int64_t, std::byte*> kept_;
  std::atomic<int64_t> kept_bytes_{0};
  int64_t live_ = 0;
  int64_t high_water_ = 0;
};

// Never destroyed: tensors may outlive static destructors.
PageCache& cache() {
  static auto* pages = new PageCache;
  return *pages;
}

std::byte* allocate_large(int64_t bytes, bool zeroed) {
  if (bytes > system_memory_bytes()) return nullptr;
  const int64_t size = round_up(bytes, page_size());
  std::byte* data = cache().take(size);
  if (data == nullptr && reclaim_hook != nullptr) {
    reclaim_hook(size);
    data = cache().take(size);
  }
  if (data == nullptr) return cache().map(size);
  if (zeroed) std::memset(data, 0, bytes);
  return data;
}

// Aligned by hand, with the distance in the byte before: aligned_alloc misses malloc's fast paths.
std::byte* allocate_small(int64_t bytes, bool zeroed) {
  auto* raw = static_cast<std::byte*>(std::malloc(bytes + kAlignment));
  if (raw == nullptr) return nullptr;
  const int64_t lead = kAlignment - reinterpret_cast<int64_t>(raw) % kAlignment;
  raw[lead - 1] = static_cast<std::byte>(lead);
  if (zeroed) std::memset(raw + lead, 0, bytes);
  return raw + lead;
}

void count(int64_t change) {
  const int64_t now = allocated_bytes += change;
  int64_t peak = peak_bytes.load(std::memory_order_relaxed);
  while (now > peak && !peak_bytes.compare_exchange_weak(peak, now)) {
  }
}

}  // namespace

void Block::acquire(int64_t bytes, bool zeroed) {
  data_ = bytes >= kLargeBlockBytes ? allocate_large(bytes, zeroed) : allocate_small(bytes, zeroed);
  if (data_ == nullptr) out_of_memory(bytes);
  bytes_ = bytes;
}

Block::Block(int64_t bytes, bool zeroed) {
  acquire(bytes, zeroed);
  count(bytes);
}

Block Block::for_arena(int64_t bytes) {
  Block block;
  block.acquire(bytes, false);
  block.is_arena_ = true;
  gap_bytes += bytes;
  return block;
}

bool Block::grow_arena(int64_t bytes) {
  if (bytes_ < kLargeBlockBytes || bytes > system_memory_bytes()) return false;
  std::byte* grown =
      cache().grow(data_, round_up(bytes_, page_size()), round_up(bytes, page_size()));
  if (grown == nullptr) return false;
  data_ = grown;
  gap_bytes += bytes - std::exchange(bytes_, bytes);
  return true;
}

Block::~Block() {
  if (data_ == nullptr) return;
  (is_arena_ ? gap_bytes : allocated_bytes) -= bytes_;
  if (bytes_ >= kLargeBlockBytes) {
    cache().give(data_, round_up(bytes_, page_size()));
  } else {
    std::free(data_ - static_cast<int64_t>(data_[-1]));
  }
}

namespace memory {

int64_t allocated() { return allocated_bytes; }
int64_t reserved() { return allocated_bytes + gap_bytes + cache().kept_bytes(); }
int64_t peak() { return peak_bytes; }
void reset_peak() { peak_bytes = allocated(); }
int64_t arena_gaps() { return gap_bytes; }

void count_in_arena(int64_t change) {
  gap_bytes -= change;
  count(change);
}

void release_cache() {
  cache().clear();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void set_reclaim_hook(void (*hook)(int64_t bytes)) { reclaim_hook = hook; }

}  // namespace memory
}  // namespace wherry
