#include <doctest/doctest.h>
#include <sys/mman.h>

#include <cstring>
#include <fstream>

#include "core/error.h"
#include "core/system/cgroup.h"
#include "core/system/process.h"
#include "temporary_folder.h"

using namespace wherry;

namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kGiB = 1 << 30;

void put(const std::string& path, const std::string& text) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  std::ofstream(path) << text;
}

}  // namespace

TEST_CASE("process: sizes parse as people write them") {
  for (const char* text : {"2GiB", "2g", "2 GiB", "2048MiB", " 2gi\n", "2147483648", "2.0G"}) {
    CHECK(parse_size(text) == 2 * kGiB);
  }
  CHECK(parse_size("2GB") == 2'000'000'000);
  CHECK(parse_size("1.5G") == 1536 * kMiB);
  CHECK(parse_size(".5k") == 512);
  CHECK(parse_size("100 B") == 100);
  for (const char* text : {"2", "2048", "", "GiB", "-1G", "0G", "1e3M", "nanG", "1.2.3G", "2 G B",
                           "2GiBs", "1,5G", "99999999999T", ".G"}) {
    CAPTURE(text);
    CHECK_THROWS_WITH(parse_size(text), doctest::Contains("such as 2GiB, 2GB, 2g"));
  }
}

TEST_CASE("process: sizes print with three digits") {
  CHECK(format_size(0) == "0 B");
  CHECK(format_size(1023) == "1023 B");
  CHECK(format_size(475 * kMiB + 5) == "475 MiB");
  CHECK(format_size(1874 * kMiB) == "1.83 GiB");
  CHECK(format_size(kGiB - 1) == "1 GiB");
  CHECK(format_size(-1536) == "-1.5 KiB");
  for (int64_t bytes = 1; bytes < 1000 * kGiB; bytes = bytes * 7 / 5 + 1) {
    const int64_t again = parse_size(format_size_up(bytes));
    CHECK((bytes <= again && again <= bytes + bytes / 99 + 1));
  }
}

TEST_CASE("process: resident memory follows the pages that are touched") {
  const int64_t before = resident_bytes();
  void* pages = mmap(nullptr, 32 * kMiB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(resident_bytes() - before < 4 * kMiB);
  std::memset(pages, 1, 32 * kMiB);
  CHECK(resident_bytes() - before > 28 * kMiB);
  munmap(pages, 32 * kMiB);
  CHECK(resident_peak_bytes() - resident_bytes() > 24 * kMiB);
  CHECK(available_memory_bytes() < system_memory_bytes());
}

TEST_CASE("process: cgroup version 2 limits come from any ancestor") {
  const TemporaryFolder folder;
  const std::string top = folder.path();
  put(top + "/cgroup", "0::/jobs/one\n");
  put(top + "/mountinfo", "30 2 0:2 / " + top + "/v2 rw shared:4 - cgroup2 cgroup2 rw\n");
  put(top + "/v2/jobs/one/memory.max", "max\n");
  put(top + "/v2/jobs/one/cpu.max", "max 100000\n");
  CHECK(!read_cgroup_limits(top).free_memory);
  CHECK(!read_cgroup_limits(top).cpus);

  put(top + "/v2/jobs/memory.max", "1000\n");
  put(top + "/v2/jobs/memory.current", "700\n");
  put(top + "/v2/jobs/memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n");
  put(top + "/v2/jobs/one/cpu.max", "250000 100000\n");
  CHECK(read_cgroup_limits(top).free_memory.value_or(0) == 600);
  CHECK(read_cgroup_limits(top).cpus.value_or(0) == 3);
}

TEST_CASE("process: cgroup version 1 limits are found inside a container") {
  const TemporaryFolder folder;
  const std::string top = folder.path();
  put(top + "/cgroup", "5:cpuset:/\n4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n");
  put(top + "/mountinfo", "1 2 0:3 /docker/abc " + top + "/m rw - cgroup cgroup rw,memory\n" +
                              "2 2 0:4 /docker/abc " + top + "/c rw - cgroup x rw,cpu,cpuacct\n");
  put(top + "/m/memory.limit_in_bytes", "9223372036854771712\n");
  put(top + "/c/cpu.cfs_quota_us", "-1\n");
  put(top + "/c/cpu.cfs_period_us", "100000\n");
  CHECK(!read_cgroup_limits(top).free_memory);
  CHECK(!read_cgroup_limits(top).cpus);

  put(top + "/m/memory.limit_in_bytes", "4096\n");
  put(top + "/m/memory.usage_in_bytes", "3000\n");
  put(top + "/m/memory.stat", "inactive_file 1\ntotal_inactive_file 1000\n");
  put(top + "/c/cpu.cfs_quota_us", "50000\n");
  CHECK(read_cgroup_limits(top).free_memory.value_or(0) == 2096);
  CHECK(read_cgroup_limits(top).cpus.value_or(0) == 1);
}
