#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "core/error.h"
#include "plan/pack/pack.h"
#include "plan/pack/pack_problem.h"

using namespace wherry;

namespace {

// Dropping the boxes one by one gives the best packing for some order.
int64_t best_of_all_orders(const std::vector<packing::Box>& boxes) {
  const int count = static_cast<int>(boxes.size());
  const packing::Box* box = boxes.data();
  int order[8];
  int64_t top[8];
  std::iota(order, order + count, 0);
  int64_t best = INT64_MAX;
  do {
    int64_t height = 0;
    for (int i = 0; i < count; ++i) {
      top[i] = 0;
      for (int j = 0; j < i; ++j) {
        if (box[order[i]].meets(box[order[j]]) && top[j] > top[i]) top[i] = top[j];
      }
      top[i] += box[order[i]].size;
      if (top[i] > height) height = top[i];
    }
    best = std::min(best, height);
  } while (std::next_permutation(order, order + count));
  return best;
}

// Activations that nest, with short-lived temporaries between them.
std::vector<PackItem> training_step(int layers) {
  std::vector<PackItem> items;
  const int64_t end = 8 * int64_t{layers};
  for (int64_t layer = 0; layer < layers; ++layer) {
    const int64_t at = 4 * layer;
    items.push_back({at, end - at, 3000 * (1 + layer % 4)});
    items.push_back({at + 1, end - at - 2, 32});
    items.push_back({at, at + 2, 12000});
    items.push_back({end - at - 4, end - at + 1, 3000});
    items.push_back({end - at - 3, end - at - 1, 9000 + layer % 7});
  }
  return items;
}

}  // namespace

TEST_CASE("pack: the search agrees with trying every order") {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int trial = 0; trial < 300; ++trial) {
    packing::Problem problem{.sections = 3 + below(5)};
    std::vector<PackItem> items;
    for (int i = 0; i < 7; ++i) {
      const int first = below(problem.sections);
      const int end = std::min(problem.sections, first + 1 + below(3));
      problem.boxes.push_back({first, end, 1 + below(5)});
      items.push_back({first, end, problem.boxes.back().size});
    }
    const int64_t best = best_of_all_orders(problem.boxes);
    packing::Effort effort(1'000'000'000, std::nullopt);
    packing::Offsets offsets;
    CAPTURE(trial);
    REQUIRE(search(problem, best, 100'000'000, trial, effort, offsets) == packing::Outcome::Found);
    check_packing(items, offsets, best);
    REQUIRE(search(problem, best - 1, 100'000'000, trial, effort, offsets) ==
            packing::Outcome::Impossible);
  }
}

TEST_CASE("pack: the search fills a skyline that has no room to spare") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 40; ++trial) {
    // Lanes of the arena are handed from owner to owner, so a full packing exists.
    constexpr int kLanes = 24;
    constexpr int kTimes = 14;
    bool taken[kLanes][kTimes] = {};
    std::vector<PackItem> items;
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int time = 0; time < kTimes; ++time) {
        if (taken[lane][time]) continue;
        const int limit = std::min<int>(kTimes, time + 1 + static_cast<int>(random() % 5));
        int end = time;
        while (end < limit && !taken[lane][end]) ++end;
        const int size = std::min<int>(kLanes - lane, 1 + static_cast<int>(random() % 6));
        for (int l = lane; l < lane + size; ++l) std::fill(taken[l] + time, taken[l] + end, true);
        items.push_back({time, end, size});
      }
    }
    const Packing packing = pack(items, {.capacity = kLanes, .work = 1'000'000'000});
    CAPTURE(trial);
    REQUIRE(packing.arena_bytes == kLanes);
    check_packing(items, packing.offsets, kLanes);
  }
}

TEST_CASE("pack: a deep training step packs tightly, aligned, and always alike") {
  const std::vector<PackItem> items = training_step(10'000);
  const Packing packing = pack(items, {.alignment = 64});
  check_packing(items, packing.offsets, packing.arena_bytes);
  CHECK(packing.live_bytes == most_live_bytes(items, 64));
  CHECK(packing.arena_bytes <= packing.live_bytes + packing.live_bytes / 100);
  CHECK(std::ranges::all_of(packing.offsets, [](int64_t offset) { return offset % 64 == 0; }));
  const std::vector<PackItem> few = training_step(40);
  CHECK(pack(few).offsets == pack(few).offsets);
}

TEST_CASE("pack: the checker finds each kind of fault") {
  const std::vector<PackItem> items{{0, 2, 10}, {1, 3, 4}, {2, 4, 10}, {0, 4, 0}};
  const auto check = [&](const std::vector<int64_t>& offsets, int64_t arena) {
    check_packing(items, offsets, arena);
  };
  CHECK_NOTHROW(check({0, 10, 0, 5}, 14));
  CHECK_THROWS_WITH(check({0, 9, 20, 0}, 30), doctest::Contains("buffers 0 and 1 overlap"));
  CHECK_THROWS_WITH(check({20, 3, 0, 0}, 30), doctest::Contains("buffers 1 and 2 overlap"));
  CHECK_THROWS_WITH(check({0, 10, 0, 0}, 13), doctest::Contains("outside the arena"));
  CHECK_THROWS_WITH(check({-10, 10, 0, 0}, 14), doctest::Contains("outside the arena"));
  CHECK_THROWS_WITH(check({0, 10}, 14), doctest::Contains("2 offsets for 4 buffers"));
}
