#include "profiler/log.h"

#include <sys/mman.h>

#include <algorithm>

#include "core/tracking/trace.h"

namespace wherry::profiler {
namespace {

constexpr int64_t kSmallestChunk = 4 << 10;
constexpr int64_t kUsualChunk = 64 << 10;

std::atomic<int64_t> chunk_bytes{0};

}  // namespace

Chunk::Chunk(int64_t capacity) {
  void* pages = mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) return;
  madvise(pages, capacity, MADV_DONTDUMP);  // So that measure_footprint() does not call it heap.
  pages_ = {static_cast<char*>(pages), Unmap{capacity}};
  chunk_bytes += capacity;
}

void Chunk::Unmap::operator()(char* pages) const {
  munmap(pages, bytes);
  chunk_bytes -= bytes;
}

int64_t Chunk::total_bytes() { return chunk_bytes; }

bool Chunk::append(std::string_view record) {
  if (used_ + std::ssize(record) > capacity()) return false;
  used_ += static_cast<int64_t>(record.copy(pages_.get() + used_, record.size()));
  return true;
}

Chunk Pool::map(int64_t bytes) {
  Chunk chunk = bytes <= left_ ? Chunk(bytes) : Chunk();
  left_ -= chunk.capacity();
  return chunk;
}

Chunk Pool::take(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (bytes <= kUsualChunk && !spare_.empty()) {
    Chunk chunk = std::move(spare_.back());
    spare_.pop_back();
    return chunk;
  }
  Chunk chunk = map((bytes + kSmallestChunk - 1) / kSmallestChunk * kSmallestChunk);
  if (chunk.capacity() == 0 && !is_full()) full_since_ = trace::now();
  return chunk;
}

void Pool::promise(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  promised_ += bytes;
  while (std::ssize(spare_) * kUsualChunk < promised_) {
    Chunk chunk = map(kUsualChunk);
    if (chunk.capacity() == 0) return;
    spare_.push_back(std::move(chunk));
  }
}

void Pool::forget_promises() {
  const std::scoped_lock lock(mutex_);
  promised_ = 0;
}

void Packer::put_text(std::string_view text) {
  put(text.size());
  bytes_ += text;
}

void Log::store(Pool& pool) {
  const std::string_view record = packer_.bytes();
  if (!chunks_.empty() && chunks_.back().append(record)) return;
  // Chunks start small, as a thread may record one event and end.
  const int64_t last = chunks_.empty() ? 0 : chunks_.back().capacity();
  const int64_t usual = std::clamp(2 * last, kSmallestChunk, kUsualChunk);
  Chunk chunk = pool.take(std::max<int64_t>(usual, std::ssize(record)));
  if (!chunk.append(record)) return pool.count_drop();
  chunks_.push_back(std::move(chunk));
}

bool Unpacker::has_record() {
  if (rest_.empty() && !chunks_.empty()) {
    rest_ = chunks_.front().contents();
    chunks_ = chunks_.subspan(1);
  }
  return !rest_.empty();
}

uint64_t Unpacker::get_one() {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
}

std::string_view Unpacker::get_text() {
  const auto size = get<size_t>();
  const std::string_view text = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return text;
}

}  // namespace wherry::profiler
