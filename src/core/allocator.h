// Memory for tensors and scratch, counted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace wherry {

// Owns bytes aligned to 64, and to a page when there are 64 KiB or more.
class Block {
 public:
  Block() = default;
  // Throws ErrorKind::Memory.
  explicit Block(int64_t bytes, bool zeroed = false);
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
  }
  std::byte* data_ = nullptr;
  int64_t bytes_ = 0;
};

namespace memory {

int64_t allocated();  // Bytes in live blocks.
int64_t reserved();   // Those, and freed blocks that are kept to avoid page faults.
int64_t peak();       // The most that allocated() has been.
void reset_peak();
// Returns the kept blocks, and the C heap's free pages, to the system.
void release_cache();

// Memory that someone holds between uses, such as the arena of static mode. The allocator asks
// for it back before it takes 64 KiB or more from the system. The hook may decline.
void set_reclaim_hook(void (*hook)());

}  // namespace memory
}  // namespace wherry
