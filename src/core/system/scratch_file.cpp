// The life of a scratch file and its extents. Reads and writes are in scratch_transfer.cpp.
#include "core/system/scratch_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <set>
#include <system_error>

#include "core/error.h"
#include "core/system/disk.h"
#include "core/system/process.h"

namespace wherry {

void close_scratch_files_in_child();

namespace {

// Never destroyed, since tensors may outlive static destructors.
struct Registry {
  std::recursive_mutex mutex;
  std::set<ScratchFile*> files;
};

Registry& registry() {
  static Registry& instance = []() -> Registry& {
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                   close_scratch_files_in_child);
    return *new Registry;
  }();
  return instance;
}

int open_nameless(const std::string& folder) {
  int descriptor = ::open(folder.c_str(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor >= 0) return descriptor;
  std::string name = folder + "/.wherry-XXXXXX";
  descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) {
    fail(ErrorKind::OS, "cannot write to the offload folder {}: {}", folder,
         std::generic_category().message(errno));
  }
  unlink(name.c_str());
  return descriptor;
}

// Some file systems take the flag and then refuse the transfer, so try one.
bool enable_direct(int descriptor) {
  const int flags = fcntl(descriptor, F_GETFL);
  if (fcntl(descriptor, F_SETFL, flags | O_DIRECT) != 0) return false;
  alignas(kDiskAlignment) const std::array<std::byte, kDiskAlignment> zeros{};
  if (pwrite(descriptor, zeros.data(), zeros.size(), 0) >= 0 || errno != EINVAL) return true;
  fcntl(descriptor, F_SETFL, flags);
  return false;
}

// Any other error of ftruncate or fallocate means that the file system does not offer the call, at
// least not for a file without a name.
bool is_refusal_of_space(int error) { return error == ENOSPC || error == EDQUOT || error == EFBIG; }

std::span<const std::byte> zero_pages(int64_t bytes) {
  alignas(kDiskAlignment) static std::array<std::byte, 64 * kDiskAlignment> zeros;
  return std::span(zeros).first(std::min(std::ssize(zeros), bytes));
}

int64_t whole_pages(int64_t bytes) {
  return checked_sum(bytes, kDiskAlignment - 1) / kDiskAlignment * kDiskAlignment;
}

}  // namespace

// Closing them also lets the space go when the parent ends before the child.
void close_scratch_files_in_child() {
  for (ScratchFile* file : registry().files) {
    if (!file->inherited()) close(file->descriptor_);
    file->descriptor_ = -1;
  }
  // The child's thread has another id, so it could not unlock the mutex.
  std::construct_at(&registry().mutex);
}

std::recursive_mutex& scratch_mutex() { return registry().mutex; }

ScratchFile::ScratchFile(std::string folder, bool try_direct) : folder_(std::move(folder)) {
  const std::lock_guard lock(scratch_mutex());
  descriptor_ = open_nameless(folder_);
  direct_ = try_direct && enable_direct(descriptor_);
  if (!direct_) posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM);
  registry().files.insert(this);
}

ScratchFile::~ScratchFile() {
  const std::lock_guard lock(scratch_mutex());
  registry().files.erase(this);
  if (!inherited()) close(descriptor_);
}

void ScratchFile::require_own() const {
  require(!inherited(),
          "this tensor lies in the offload folder {} of the process that this one was forked from, "
          "and only that process can use it",
          folder_);
}

void ScratchFile::fail_to(const char* verb, int64_t bytes, int error) const {
  const bool full = error == ENOSPC || error == EDQUOT;
  fail(ErrorKind::OS, "cannot {} {} in the offload folder {}: {}{}", verb, format_size(bytes),
       folder_, std::generic_category().message(error),
       full ? ". The disk is full: free some space, or offload to another disk" : "");
}

int64_t ScratchFile::free_bytes() const {
  struct statvfs status{};
  if (fstatvfs(descriptor_, &status) != 0 && statvfs(folder_.c_str(), &status) != 0) {
    fail(ErrorKind::OS, "cannot tell the free space in the offload folder {}: {}", folder_,
         std::generic_category().message(errno));
  }
  return static_cast<int64_t>(status.f_bavail * status.f_frsize);
}

int64_t ScratchFile::allocate(int64_t bytes) {
  require_own();
  bytes = whole_pages(bytes);
  if (bytes == 0) return 0;
  const std::lock_guard lock(scratch_mutex());
  const auto hole =
      std::ranges::find_if(holes_, [&](const auto& h) { return h.second - h.first >= bytes; });
  if (hole != holes_.end()) {
    const auto [start, end] = *hole;
    if (start + bytes < end) holes_.emplace(start + bytes, end);
    holes_.erase(hole);
    return start;
  }
  const int64_t start = size_;
  const int64_t end = checked_sum(start, bytes);
  if (ftruncate(descriptor_, end) != 0) {
    if (is_refusal_of_space(errno)) fail_to("set aside", bytes, errno);
    // WSL's Windows drives resize a file by its name. A write past the end needs none.
    write_pages(end - kDiskAlignment, zero_pages(kDiskAlignment));
  }
  size_ = end;
  return start;
}

void ScratchFile::clear(int64_t start, int64_t bytes) {
  if (fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, bytes) == 0) return;
  for (int64_t done = 0; done < bytes;) {
    const auto zeros = zero_pages(bytes - done);
    write_pages(start + done, zeros);
    done += std::ssize(zeros);
  }
}

void ScratchFile::release(int64_t start, int64_t bytes) noexcept {
  if (inherited() || bytes == 0) return;
  try {
    int64_t end = start + whole_pages(bytes);
    clear(start, end - start);
    const std::lock_guard lock(scratch_mutex());
    auto next = holes_.lower_bound(start);
    if (next != holes_.end() && next->first == end) {
      end = next->second;
      next = holes_.erase(next);
    }
    if (next != holes_.begin() && std::prev(next)->second == start) start = std::prev(next)->first;
    if (end == size_ && ftruncate(descriptor_, start) == 0) {
      size_ = start;
      holes_.erase(start);
    } else {
      holes_[start] = end;
    }
  } catch (const std::exception&) {
    // An extent that could not be cleared is never handed out again.
    return;
  }
}

void ScratchFile::reserve(int64_t start, int64_t bytes) {
  require_own();
  bytes = whole_pages(bytes);
  if (bytes == 0) return;
  // Asking for too much would fill the disk for a moment, for every other program too.
  if (const int64_t free = free_bytes(); free < bytes) {
    fail(ErrorKind::OS,
         "offloading needs {} more disk space in {}, and only {} is free. Free some space, or "
         "offload to another disk",
         format_size_up(bytes), folder_, format_size(free));
  }
  while (fallocate(descriptor_, 0, start, bytes) != 0) {
    if (is_refusal_of_space(errno)) fail_to("set aside", bytes, errno);
    if (errno != EINTR) return;
  }
}

}  // namespace wherry
