// Memory for tensors and scratch, counted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace wherry {

// A block of this size or more has pages of its own. Smaller ones lie in the C heap.
inline constexpr int64_t kLargeBlockBytes = 64 << 10;

// Owns bytes aligned to 64, and to a page when the block is large.
class Block {
 public:
  Block() = default;
  // Throws ErrorKind::Memory.
  explicit Block(int64_t bytes, bool zeroed = false);
  // Reserved, but not allocated: its owner counts the buffers in it with count_in_arena().
  static Block for_arena(int64_t bytes);
  // Lengthens a large arena and keeps its pages, perhaps at another address. False if it cannot.
  bool grow_arena(int64_t bytes);
  Block(Block&& other) noexcept { swap(other); }
  Block& operator=(Block&& other) noexcept {
    Block(std::move(other)).swap(*this);
    return *this;
  }
  ~Block();

  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }

 private:
  void swap(Block& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    std::swap(is_arena_, other.is_arena_);
  }
  void acquire(int64_t bytes, bool zeroed);

  std::byte* data_ = nullptr;
  int64_t bytes_ = 0;
  bool is_arena_ = false;
};

namespace memory {

int64_t allocated();  // Bytes in live blocks, and in the live buffers of an arena.
int64_t reserved();   // Those, arena_gaps(), and freed blocks that are kept to avoid page faults.
int64_t peak();       // The most that allocated() has been.
void reset_peak();
void count_in_arena(int64_t change);  // A buffer in an arena begins to live or, if negative, ends.
int64_t arena_gaps();                 // Bytes of arenas that no live buffer takes.
// Returns the kept blocks, and the C heap's free pages, to the system.
void release_cache();

// Memory that someone holds between uses, such as the arena of static mode. Before the allocator
// takes 64 KiB or more from the system, it asks for as many bytes back. The hook may decline.
void set_reclaim_hook(void (*hook)(int64_t bytes));

}  // namespace memory
}  // namespace wherry
