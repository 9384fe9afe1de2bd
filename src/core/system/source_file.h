// Somebody else's file, such as a model's, that tensors are read from and that is never written.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <tuple>

namespace wherry {

// It stays open, so renaming, replacing or deleting the file does no harm. Reads go through the
// page cache: their pages are clean, so the kernel takes them back whenever memory is short.
class SourceFile {
 public:
  // All the tensors of an unchanged file share one object, and so one descriptor.
  static std::shared_ptr<SourceFile> open(const std::string& path);
  SourceFile(const SourceFile&) = delete;
  SourceFile& operator=(const SourceFile&) = delete;
  ~SourceFile();

  int64_t bytes() const { return std::get<2>(stamp_); }
  // Throws if the file has been written since it was opened.
  void require_unchanged() const;
  void read(int64_t position, std::span<std::byte> into) const;

 private:
  // The device, the inode, the size, and the nanosecond of the last write.
  using Stamp = std::tuple<uint64_t, uint64_t, int64_t, int64_t>;

  explicit SourceFile(std::string path);
  Stamp current_stamp() const;
  [[noreturn]] void fail_to_read(int error) const;

  std::string path_;
  int descriptor_;
  Stamp stamp_;
};

}  // namespace wherry
