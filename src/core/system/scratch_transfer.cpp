// Reads and writes of any range, made of the whole pages that direct transfers demand.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/error.h"
#include "core/system/disk.h"
#include "core/system/scratch_file.h"

namespace wherry {
namespace {

constexpr size_t kPage = kDiskAlignment;
constexpr size_t kStagingBytes = size_t{512} << 10;
constexpr size_t kCachedPiece = size_t{2} << 20;  // The most that a transfer has in the page cache.

// Aligned memory for data at an awkward address. It is mapped, so that it really goes back.
class Staging {
 public:
  Staging() = default;
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    if (memory_ != MAP_FAILED) munmap(memory_, kStagingBytes);
  }

  std::span<std::byte> first(size_t bytes) {
    if (memory_ == MAP_FAILED) {
      memory_ =
          mmap(nullptr, kStagingBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    if (memory_ == MAP_FAILED) fail(ErrorKind::Memory, "no memory is left for a disk transfer");
    return {static_cast<std::byte*>(memory_), bytes};
  }

 private:
  void* memory_ = MAP_FAILED;
};

// The next piece of a transfer.
struct Piece {
  enum Kind : uint8_t { PartOfPage, InPlace, Staged } kind;
  size_t bytes;
};

Piece next_piece(int64_t position, std::span<const std::byte> data) {
  const size_t within = static_cast<size_t>(position) % kPage;
  if (within != 0 || data.size() < kPage) {
    return {Piece::PartOfPage, std::min(data.size(), kPage - within)};
  }
  const size_t pages = data.size() / kPage * kPage;
  if (reinterpret_cast<uintptr_t>(data.data()) % kPage == 0) return {Piece::InPlace, pages};
  return {Piece::Staged, std::min(pages, kStagingBytes)};
}

// The cache may hold data in blocks larger than a page, and drops only those that a range covers.
void drop_cached(int descriptor, int64_t position, int64_t bytes) {
  constexpr auto kBlock = static_cast<int64_t>(kCachedPiece);
  const int64_t start = position / kBlock * kBlock;
  const int64_t end = (position + bytes + kBlock - 1) / kBlock * kBlock;
  posix_fadvise(descriptor, start, end - start, POSIX_FADV_DONTNEED);
}

}  // namespace

void ScratchFile::read_pages(int64_t position, std::span<std::byte> into) const {
  while (!into.empty()) {
    const size_t asked = direct_ ? into.size() : std::min(into.size(), kCachedPiece);
    const ssize_t got = pread(descriptor_, into.data(), asked, position);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_to("read", std::ssize(into), errno);
    if (got == 0) {
      fail(ErrorKind::OS,
           "a short read in the offload folder {}: the scratch file ends {} bytes early", folder_,
           into.size());
    }
    if (!direct_) drop_cached(descriptor_, position, got);
    position += got;
    into = into.subspan(got);
  }
}

void ScratchFile::write_pages(int64_t position, std::span<const std::byte> from) {
  while (!from.empty()) {
    const size_t asked = direct_ ? from.size() : std::min(from.size(), kCachedPiece);
    const ssize_t put = pwrite(descriptor_, from.data(), asked, position);
    if (put < 0 && errno == EINTR) continue;
    if (put <= 0) fail_to("write", std::ssize(from), put < 0 ? errno : ENOSPC);
    if (!direct_) {
      if (fdatasync(descriptor_) != 0) fail_to("write", std::ssize(from), errno);
      drop_cached(descriptor_, position, put);
    }
    position += put;
    from = from.subspan(put);
  }
}

void ScratchFile::read(int64_t position, std::span<std::byte> into) const {
  require_own();
  Staging staging;
  while (!into.empty()) {
    const Piece piece = next_piece(position, into);
    if (piece.kind == Piece::InPlace) {
      read_pages(position, into.first(piece.bytes));
    } else if (piece.kind == Piece::Staged) {
      const auto staged = staging.first(piece.bytes);
      read_pages(position, staged);
      std::ranges::copy(staged, into.begin());
    } else {
      alignas(kPage) std::array<std::byte, kPage> page;
      const int64_t within = position % kDiskAlignment;
      read_pages(position - within, page);
      std::copy_n(page.begin() + within, piece.bytes, into.begin());
    }
    position += static_cast<int64_t>(piece.bytes);
    into = into.subspan(piece.bytes);
  }
}

void ScratchFile::write(int64_t position, std::span<const std::byte> from) {
  require_own();
  Staging staging;
  while (!from.empty()) {
    const Piece piece = next_piece(position, from);
    if (piece.kind == Piece::InPlace) {
      write_pages(position, from.first(piece.bytes));
    } else if (piece.kind == Piece::Staged) {
      const auto staged = staging.first(piece.bytes);
      std::copy_n(from.begin(), piece.bytes, staged.begin());
      write_pages(position, staged);
    } else {
      alignas(kPage) std::array<std::byte, kPage> page;
      const int64_t within = position % kDiskAlignment;
      const std::lock_guard lock(partial_page_);
      read_pages(position - within, page);
      std::copy_n(from.begin(), piece.bytes, page.begin() + within);
      write_pages(position - within, page);
    }
    position += static_cast<int64_t>(piece.bytes);
    from = from.subspan(piece.bytes);
  }
}

}  // namespace wherry
