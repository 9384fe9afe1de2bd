#include <doctest/doctest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <random>
#include <thread>
#include <vector>

#include "core/error.h"
#include "core/system/disk.h"
#include "core/system/scratch_file.h"
#include "temporary_folder.h"

using namespace wherry;
using doctest::Contains;
using Bytes = std::vector<std::byte>;

namespace {

constexpr int64_t kMiB = 1 << 20;

Bytes filled(int64_t count, int value) { return Bytes(count, static_cast<std::byte>(value)); }

bool holds(const DiskBlock& block, const Bytes& expected) {
  Bytes bytes = filled(block.bytes(), 0xEE);
  block.read(0, bytes);
  return bytes == expected;
}

int64_t cached_pages(const ScratchFile& file, int64_t bytes) {
  void* map = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  std::vector<unsigned char> pages(bytes / sysconf(_SC_PAGESIZE));
  REQUIRE(mincore(map, bytes, pages.data()) == 0);
  munmap(map, bytes);
  return std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; });
}

struct stat status_of(const ScratchFile& file) {
  struct stat status{};
  fstat(file.descriptor(), &status);
  return status;
}

template <class Body>
bool passes_in_child(Body body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

template <class Body>
bool fails_with(const char* text, Body body) {
  try {
    body();
  } catch (const Error& error) {
    return std::strstr(error.what(), text) != nullptr;
  }
  return false;
}

}  // namespace

TEST_CASE("disk: any range at any address comes back, and nothing stays cached") {
  const TemporaryFolder folder;
  for (const bool direct : {true, false}) {
    CAPTURE(direct);
    ScratchFile file(folder.path(), direct);
    const int64_t size = 2 * kMiB;
    const int64_t start = file.allocate(size);
    Bytes expected(size);
    Bytes memory(size + 2 * kDiskAlignment);
    std::mt19937 random(3);
    for (int trial = 0; trial < 40; ++trial) {
      const auto offset = static_cast<int64_t>(random() % size);
      const auto count = static_cast<int64_t>(random() % (trial % 3 != 0 ? size : 5000));
      const auto congruent = offset - reinterpret_cast<uintptr_t>(memory.data());
      const auto data = std::span(memory).subspan((congruent + trial / 2 % 2) % kDiskAlignment,
                                                  std::min(count, size - offset));
      if (trial % 2 == 0) {
        for (size_t i = 0; i < data.size(); i += 61) data[i] = static_cast<std::byte>(random());
        file.write(start + offset, data);
        std::memcpy(&expected[offset], data.data(), data.size());
      } else {
        file.read(start + offset, data);
        REQUIRE(std::memcmp(&expected[offset], data.data(), data.size()) == 0);
      }
    }
    CHECK(cached_pages(file, size) == 0);
  }
}

TEST_CASE("disk: released space goes back, and is zeros when it is used again") {
  const TemporaryFolder folder;
  ScratchFile file(folder.path());
  const int64_t a = file.allocate(kMiB);
  const int64_t b = file.allocate(kMiB);
  const int64_t c = file.allocate(1);
  file.write(a, filled(2 * kMiB, 7));
  file.release(a, kMiB);
  file.release(b, kMiB);
  CHECK(status_of(file).st_blocks * 512 < kMiB / 8);
  CHECK(file.allocate(2 * kMiB) == a);
  Bytes bytes = filled(2 * kMiB, 1);
  file.read(a, bytes);
  CHECK((bytes == filled(2 * kMiB, 0)));
  file.reserve(a, 2 * kMiB);
  CHECK(status_of(file).st_blocks * 512 >= 2 * kMiB);
  file.release(a, 2 * kMiB);
  file.release(c, 1);
  CHECK(status_of(file).st_size == 0);
}

TEST_CASE("disk: threads may write ranges that share a page") {
  const TemporaryFolder folder;
  DiskBlock block(ScratchFolder::open(folder.path()), 6000);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&block, t] {
      for (int64_t at = t * 100L; at < 6000; at += 400) block.write(at, filled(100, 9));
    });
  }
  threads.clear();
  CHECK(holds(block, filled(6000, 9)));
}

TEST_CASE("disk: a forked child cannot touch its parent's blocks, and can make its own") {
  const TemporaryFolder folder;
  const auto scratch = ScratchFolder::open(folder.path());
  auto block = std::make_unique<DiskBlock>(scratch, 10'000);
  block->write(0, filled(10'000, 5));
  CHECK(passes_in_child([&] {
    const bool refused = fails_with("forked", [&] { block->write(0, filled(10, 6)); }) &&
                         fails_with("forked", [&] { holds(*block, {}); });
    block.reset();
    DiskBlock own(ScratchFolder::open(folder.path()), 10'000);
    own.write(0, filled(10'000, 8));
    return refused && holds(own, filled(10'000, 8));
  }));
  CHECK(holds(*block, filled(10'000, 5)));
}

TEST_CASE("disk: a folder is shared by name and shows no files") {
  const TemporaryFolder folder;
  const auto scratch = ScratchFolder::open(folder.path() + "/a/b");
  const DiskBlock block(scratch, 100);
  CHECK((ScratchFolder::open(folder.path() + "/a/./b/") == scratch));
  CHECK(std::filesystem::is_empty(scratch->path()));
}

TEST_CASE("disk: failures name their cause") {
  const TemporaryFolder folder;
  CHECK_THROWS_WITH(ScratchFolder::open("/dev/shm/wherry-test"), Contains("tmpfs"));
  CHECK(!std::filesystem::exists("/dev/shm/wherry-test"));
  CHECK_THROWS_WITH(ScratchFolder::open(""), Contains("empty"));
  std::ofstream(folder.path() + "/file") << "text";
  CHECK_THROWS_WITH(ScratchFolder::open(folder.path() + "/file"), Contains("cannot make"));

  const auto scratch = ScratchFolder::open(folder.path());
  DiskBlock block(scratch, kMiB);
  CHECK_THROWS_WITH(block.write(kMiB - 1, filled(2, 0)), Contains("outside a block"));
  DiskBlock huge(scratch, scratch->free_bytes() + 16384 * kMiB);
  CHECK_THROWS_WITH(huge.reserve(), Contains("more disk space"));
  CHECK(!huge.reserved());

  CHECK(passes_in_child([&] {
    DiskBlock own(scratch, 2 * kMiB);
    const rlimit limit{kMiB, kMiB};
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    return fails_with("cannot write", [&] { own.write(0, filled(2 * kMiB, 1)); });
  }));

  ScratchFile file(folder.path());
  const int64_t start = file.allocate(kMiB);
  REQUIRE(ftruncate(file.descriptor(), kMiB / 2) == 0);
  Bytes bytes(kMiB);
  CHECK_THROWS_WITH(file.read(start, bytes), Contains("short read"));
}
