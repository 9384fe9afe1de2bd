#include "core/system/disk.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <filesystem>

#include "core/error.h"
#include "core/system/scratch_file.h"
#include "core/system/source_file.h"

namespace wherry {
namespace {

namespace fs = std::filesystem;

// Judged by the nearest folder that exists, so that a refusal leaves nothing behind.
bool is_in_memory(fs::path folder) {
  struct statfs status{};
  while (statfs(folder.c_str(), &status) != 0) {
    if (!folder.has_relative_path()) return false;
    folder = folder.parent_path();
  }
  const auto type = static_cast<uint32_t>(status.f_type);
  return type == TMPFS_MAGIC || type == RAMFS_MAGIC || type == HUGETLBFS_MAGIC;
}

std::string make_folder(const std::string& path) {
  require_value(!path.empty(), "the name of the offload folder is empty");
  require_value(path.find('\0') == std::string::npos,
                "the name of the offload folder holds a null character");
  std::error_code error;
  fs::path folder = fs::absolute(path, error);
  require_value(!is_in_memory(folder),
                "the offload folder {} is on tmpfs, which is memory and not a disk, so offloading "
                "to it would save nothing. Choose a folder on a disk",
                path);
  if (!error) fs::create_directories(folder, error);
  if (!error) folder = fs::canonical(folder, error);
  if (error) fail(ErrorKind::OS, "cannot make the offload folder {}: {}", path, error.message());
  return folder.string();
}

}  // namespace

std::shared_ptr<ScratchFolder> ScratchFolder::open(const std::string& path) {
  const std::string canonical = make_folder(path);
  const std::lock_guard lock(scratch_mutex());
  static std::map<std::string, std::weak_ptr<ScratchFolder>> folders;
  std::erase_if(folders, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<ScratchFolder> folder = folders[canonical].lock();
  if (!folder) {
    folder.reset(new ScratchFolder(canonical));
    folders[canonical] = folder;
  }
  return folder;
}

ScratchFolder::ScratchFolder(std::string path)
    : path_(std::move(path)), file_(std::make_shared<ScratchFile>(path_)) {}

ScratchFolder::~ScratchFolder() = default;

const std::string& ScratchFolder::path() const { return path_; }

int64_t ScratchFolder::free_bytes() const { return file()->free_bytes(); }

std::shared_ptr<ScratchFile> ScratchFolder::file() const {
  const std::lock_guard lock(scratch_mutex());
  if (file_->inherited()) file_ = std::make_shared<ScratchFile>(path_);
  return file_;
}

DiskBlock::DiskBlock(std::shared_ptr<ScratchFolder> folder, int64_t bytes)
    : folder_(std::move(folder)), file_(folder_->file()), bytes_(bytes) {
  require(bytes >= 0, "a block on disk cannot have {} bytes", bytes);
  start_ = file_->allocate(bytes);
}

DiskBlock::DiskBlock(const std::string& path, int64_t offset, int64_t bytes)
    : source_(SourceFile::open(path)), start_(offset), bytes_(bytes), reserved_(true) {
  require_value(offset >= 0 && bytes >= 0 && offset <= source_->bytes() - bytes,
                "{} has {} bytes, so it cannot hold {} at offset {}. Is it cut short?", path,
                source_->bytes(), bytes, offset);
}

DiskBlock::~DiskBlock() {
  if (file_) file_->release(start_, bytes_);
}

void DiskBlock::reserve() {
  if (source_) source_->require_unchanged();
  if (!reserved_) file_->reserve(start_, bytes_);
  reserved_ = true;
}

void DiskBlock::check_range(int64_t offset, size_t count) const {
  require(offset >= 0 && offset <= bytes_ && count <= static_cast<size_t>(bytes_ - offset),
          "{} bytes at offset {} lie outside a block of {} bytes on disk", count, offset, bytes_);
}

void DiskBlock::read(int64_t offset, std::span<std::byte> into) const {
  check_range(offset, into.size());
  if (source_) {
    source_->read(start_ + offset, into);
  } else {
    file_->read(start_ + offset, into);
  }
}

void DiskBlock::write(int64_t offset, std::span<const std::byte> from) {
  require(!source_, "a tensor that lives in a file is read-only; clone() it first");
  check_range(offset, from.size());
  file_->write(start_ + offset, from);
}

}  // namespace wherry
