// Bounded, append-only storage for records of any length.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace wherry::profiler {

// Resident pages outside the C heap, so that their cost is known and comes back in full.
class Chunk {
 public:
  Chunk() = default;
  explicit Chunk(int64_t capacity);  // Has no capacity if the system refuses.
  bool append(std::string_view record);
  std::string_view contents() const { return {pages_.get(), static_cast<size_t>(used_)}; }
  int64_t capacity() const { return pages_ ? pages_.get_deleter().bytes : 0; }
  static int64_t total_bytes();  // Of all chunks in the process.

 private:
  struct Unmap {
    int64_t bytes;
    void operator()(char* pages) const;
  };
  std::unique_ptr<char, Unmap> pages_;
  int64_t used_ = 0;
};

// The bytes that all logs of one recording share. Once it has refused a chunk, every later record
// is dropped, so that what is kept has no holes.
class Pool {
 public:
  explicit Pool(int64_t limit) : left_(limit) {}
  Chunk take(int64_t bytes);
  // Makes room resident for `bytes` more of records, so that a check of the budget sees it.
  void promise(int64_t bytes);
  void forget_promises();

  bool is_full() const { return full_since_.load(std::memory_order_relaxed) != 0; }
  int64_t full_since() const { return full_since_; }
  void count_drop() { dropped_.fetch_add(1, std::memory_order_relaxed); }
  int64_t dropped() const { return dropped_; }

 private:
  Chunk map(int64_t bytes);

  std::mutex mutex_;
  std::vector<Chunk> spare_;
  int64_t left_;
  int64_t promised_ = 0;
  std::atomic<int64_t> full_since_{0};
  std::atomic<int64_t> dropped_{0};
};

// Builds a record of variable-length integers, most of which take a byte.
class Packer {
 public:
  void clear() { bytes_.clear(); }
  template <class... T>
  void put(T... values) {
    (put_one(static_cast<uint64_t>(values)), ...);
  }
  void put_text(std::string_view text);
  std::string_view bytes() const { return bytes_; }

 private:
  void put_one(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_.push_back(static_cast<char>(value | 0x80));
    bytes_.push_back(static_cast<char>(value));
  }
  std::string bytes_;
};

// Not safe between threads.
class Log {
 public:
  Log() = default;
  Log(Log&&) = default;
  Log& operator=(Log&&) = default;

  // `fill(Packer&)` makes the record, unless the pool is full.
  template <class Fill>
  void append(Pool& pool, const Fill& fill) {
    if (pool.is_full()) return pool.count_drop();
    packer_.clear();
    fill(packer_);
    store(pool);
  }
  std::span<const Chunk> chunks() const { return chunks_; }

 private:
  void store(Pool& pool);
  std::vector<Chunk> chunks_;
  Packer packer_;
};

// Reads a log's values back, in the order in which they were put.
class Unpacker {
 public:
  Unpacker() = default;
  explicit Unpacker(const Log& log) : chunks_(log.chunks()) {}
  bool has_record();  // Call before each record.
  template <class T = int64_t>
  T get() {
    return static_cast<T>(get_one());
  }
  std::string_view get_text();

 private:
  uint64_t get_one();
  std::span<const Chunk> chunks_;
  std::string_view rest_;
};

}  // namespace wherry::profiler
