// A file without a name, cut into extents, whose traffic stays out of the page cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>

namespace wherry {

// Guards every scratch file's extents and the list of folders. It is held across a fork.
std::recursive_mutex& scratch_mutex();

class ScratchFile {
 public:
  // Where the file system has no direct transfers, or `try_direct` is false, each piece is synced
  // and dropped from the cache.
  explicit ScratchFile(std::string folder, bool try_direct = true);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  // True in a forked child, which has closed the file: it belongs to the parent.
  bool inherited() const { return descriptor_ < 0; }
  int descriptor() const { return descriptor_; }

  // An extent starts on a page and reads as zeros.
  int64_t allocate(int64_t bytes);
  void release(int64_t start, int64_t bytes) noexcept;
  void reserve(int64_t start, int64_t bytes);
  int64_t free_bytes() const;

  void read(int64_t position, std::span<std::byte> into) const;
  void write(int64_t position, std::span<const std::byte> from);

 private:
  friend void close_scratch_files_in_child();

  void require_own() const;
  [[noreturn]] void fail_to(const char* verb, int64_t bytes, int error) const;
  void clear(int64_t start, int64_t bytes);
  // Position, address and size are whole pages.
  void read_pages(int64_t position, std::span<std::byte> into) const;
  void write_pages(int64_t position, std::span<const std::byte> from);

  std::string folder_;
  int descriptor_ = -1;
  bool direct_ = false;
  int64_t size_ = 0;
  std::map<int64_t, int64_t> holes_;  // Start to end; none touch.
  std::mutex partial_page_;           // Two writers may share the page where their ranges meet.
};

}  // namespace wherry
