// Space on disk, for tensors that do not fit in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace wherry {

class ScratchFile;
class SourceFile;

// A folder that holds scratch. Its files have no names, so the kernel reclaims them however the
// process ends, and two processes never meet in one.
class ScratchFolder {
 public:
  // Makes the folder if need be, and refuses one that is memory (tmpfs) or cannot be written.
  // Equal paths give the same object while it lives.
  static std::shared_ptr<ScratchFolder> open(const std::string& path);
  ~ScratchFolder();

  const std::string& path() const;
  int64_t free_bytes() const;

 private:
  friend class DiskBlock;
  explicit ScratchFolder(std::string path);
  std::shared_ptr<ScratchFile> file() const;

  std::string path_;
  mutable std::shared_ptr<ScratchFile> file_;  // A forked child replaces it with one of its own.
};

// Bytes in a scratch folder. They read as zeros until written, and are given back on destruction.
// Reads and writes leave nothing in the page cache, take any offset, size and address, and may
// come from several threads at once on ranges that do not overlap. They copy nothing when the
// offset and the address are congruent modulo kDiskAlignment. Failures throw ErrorKind::OS.
// A forked child cannot read or write its parent's blocks, but may make its own.
class DiskBlock {
 public:
  DiskBlock(std::shared_ptr<ScratchFolder> folder, int64_t bytes);
  // Bytes of an existing file instead. They cannot be written, and reads fail if the file changes.
  DiskBlock(const std::string& path, int64_t offset, int64_t bytes);
  DiskBlock(const DiskBlock&) = delete;
  DiskBlock& operator=(const DiskBlock&) = delete;
  ~DiskBlock();

  int64_t bytes() const { return bytes_; }
  // Null for the bytes of an existing file.
  const std::shared_ptr<ScratchFolder>& folder() const { return folder_; }
  // Finds now what would fail later: claims the space, or checks that the file is unchanged.
  void reserve();
  bool reserved() const { return reserved_; }
  void read(int64_t offset, std::span<std::byte> into) const;
  void write(int64_t offset, std::span<const std::byte> from);

 private:
  void check_range(int64_t offset, size_t count) const;

  std::shared_ptr<ScratchFolder> folder_;
  std::shared_ptr<ScratchFile> file_;
  std::shared_ptr<SourceFile> source_;  // In place of those two.
  int64_t start_ = 0;
  int64_t bytes_;
  bool reserved_ = false;
};

inline constexpr int64_t kDiskAlignment = 4096;

}  // namespace wherry
