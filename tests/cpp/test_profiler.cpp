#include <doctest/doctest.h>

#include <fstream>
#include <iterator>
#include <thread>

#include "core/storage.h"
#include "profiler/trace_writer.h"
#include "temporary_folder.h"

using namespace wherry;

namespace {

int64_t count_in(const std::string& text, std::string_view part) {
  int64_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

std::string exported(const profiler::Result& result) {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/trace.json";
  profiler::export_trace(result, path);
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

void work() {
  const profiler::RecordEvent event("work \"quoted\"");
  Storage storage(contiguous_layout({100}, DType::Float32), StorageState::Pending, {});
  storage.allocate(false);
}

}  // namespace

TEST_CASE("RecordEvent and allocations are recorded on threads that run at once") {
  profiler::start();
  CHECK_THROWS_WITH(profiler::start(), doctest::Contains("running already"));
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([] {
        for (int j = 0; j < 500; ++j) work();
      });
    }
  }
  const std::string trace = exported(profiler::stop());
  CHECK(count_in(trace, R"("name":"work \"quoted\"")") == 2000);
  CHECK(count_in(trace, "[memory]") == 4000);
}

TEST_CASE("every event is kept or counted, and the buffers stay within their limit") {
  const int64_t before = profiler::Chunk::total_bytes();
  profiler::start({.buffer_bytes = 64 << 10});
  for (int i = 0; i < 5000; ++i) work();
  {
    const profiler::Result result = profiler::stop();
    CHECK(profiler::Chunk::total_bytes() - before <= 64 << 10);
    const std::string trace = exported(result);
    CHECK(result.dropped > 0);
    // Three events for each call, and one for the step.
    CHECK(count_in(trace, "work ") + count_in(trace, "[memory]") + result.dropped == 15001);
  }
  CHECK(profiler::Chunk::total_bytes() == before);
}

TEST_CASE("recordings may start and stop while another thread works") {
  const int64_t before = profiler::Chunk::total_bytes();
  std::jthread worker([](const std::stop_token& token) {
    while (!token.stop_requested()) work();
  });
  for (int i = 0; i < 50; ++i) {
    profiler::start({.buffer_bytes = 64 << 10}, i);
    std::this_thread::yield();
    CHECK(profiler::stop().duration > 0);
  }
  CHECK(profiler::Chunk::total_bytes() == before);
}
