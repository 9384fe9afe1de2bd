#include "core/system/source_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include "core/error.h"
#include "core/system/scratch_file.h"

namespace wherry {
namespace {

// Times of files move in ticks, so a write in the same tick as the one before would go unseen.
void wait_for_next_tick(std::chrono::nanoseconds written) {
  constexpr std::chrono::milliseconds kTick(20);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - written;
  if (age > -kTick && age < kTick) std::this_thread::sleep_for(kTick - age);
}

}  // namespace

std::shared_ptr<SourceFile> SourceFile::open(const std::string& path) {
  require_value(path.find('\0') == std::string::npos, "the file's name holds a null character");
  std::shared_ptr<SourceFile> file(new SourceFile(path));
  file->stamp_ = file->current_stamp();
  wait_for_next_tick(std::chrono::nanoseconds(std::get<3>(file->stamp_)));
  const std::lock_guard lock(scratch_mutex());
  static std::map<Stamp, std::weak_ptr<SourceFile>> files;
  std::erase_if(files, [](const auto& entry) { return entry.second.expired(); });
  if (auto shared = files[file->stamp_].lock()) return shared;
  files[file->stamp_] = file;
  return file;
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
SourceFile::SourceFile(std::string path)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail_to_read(errno);
}

SourceFile::~SourceFile() { close(descriptor_); }

void SourceFile::fail_to_read(int error) const {
  fail(ErrorKind::OS, "cannot read {}: {}", path_, std::generic_category().message(error));
}

SourceFile::Stamp SourceFile::current_stamp() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_to_read(errno);
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::OS, "{} is not a regular file", path_);
  // Unsigned, since a file may claim any date.
  const uint64_t written = static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 +
                           static_cast<uint64_t>(status.st_mtim.tv_nsec);
  return {status.st_dev, status.st_ino, status.st_size, static_cast<int64_t>(written)};
}

void SourceFile::require_unchanged() const {
  if (current_stamp() == stamp_) return;
  fail(ErrorKind::OS,
       "{} has changed since it was opened, and weights are still being read from it. Put the "
       "original back, and load it again",
       path_);
}

void SourceFile::read(int64_t position, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t got = pread(descriptor_, into.data(), into.size(), position);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_to_read(errno);
    if (got == 0) break;
    position += got;
    into = into.subspan(got);
  }
  // Afterwards, since a writer sets the file's time before it changes the bytes.
  require_unchanged();
  if (!into.empty()) fail_to_read(ENODATA);
}

}  // namespace wherry
