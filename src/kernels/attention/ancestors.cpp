// Attention for a few queries, as in generation: each visits its own ancestors and no other key.
#include <array>
#include <cmath>
#include <limits>

#include "kernels/attention/passes.h"
#include "kernels/support/claim.h"
#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/ancestors.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

using tiled::Problem;
using tiled::Unit;

constexpr int64_t kKeys = 64;  // They stay in the first cache for all the heads.
constexpr int64_t kMostHeads = 8;
constexpr int64_t kWidest = 512;
constexpr float kHidden = -std::numeric_limits<float>::infinity();

struct Head {
  std::array<float, kWidest> query;
  std::array<float, kWidest> result;
  float maximum;
  float sum;
};

template <class Element>
struct Rows {
  const Element* operator[](int64_t i) const {
    return reinterpret_cast<const Element*>(plane.data) + keys[i] * plane.row_step;
  }

  Plane plane;
  const int32_t* keys;
};

template <class Element>
HWY_INLINE float dot(const float* query, const Element* key, int64_t width) {
  Floats sum = splat(0);
  for (int64_t i = 0; i < width; i += kLanes) sum = hn::MulAdd(load(query + i), load(key + i), sum);
  return sum_lanes(sum);
}

// Scores become weights relative to the head's new maximum. Returns the earlier weights' factor.
HWY_INLINE float update_softmax(float* scores, int64_t count, float limit, Head& head) {
  Floats highest = splat(head.maximum);
  for (int64_t i = 0; i < count; i += kLanes) {
    Floats score = load(scores + i);
    if (limit != 0) score = hn::Mul(splat(limit), vtanh(hn::Mul(score, splat(1 / limit))));
    score = keep_first(score, count - i, kHidden);
    store(score, scores + i);
    highest = hn::Max(highest, score);
  }
  const float maximum = max_lanes(highest);
  const float base = maximum == kHidden ? 0 : maximum;
  Floats sum = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    // As in the tiles, a weight that would make subnormal numbers is zero.
    const Floats x = hn::Sub(load(scores + i), splat(base));
    const Floats weight = hn::IfThenZeroElse(hn::Lt(x, splat(-50)), vexp(x));
    store(weight, scores + i);
    sum = hn::Add(sum, weight);
  }
  const float shrink = std::exp(head.maximum - base);
  head.maximum = maximum;
  head.sum = head.sum * shrink + sum_lanes(sum);
  return shrink;
}

template <int64_t kVectors, class Element>
HWY_INLINE void add_values(const float* weights, Rows<Element> values, int64_t count, float shrink,
                           int64_t first, float* result) {
  Floats sums[kVectors];
#pragma GCC unroll 8
  for (int64_t j = 0; j < kVectors; ++j) {
    sums[j] = hn::Mul(load(result + first + j * kLanes), splat(shrink));
  }
  for (int64_t i = 0; i < count; ++i) {
    const Element* value = values[i] + first;
#pragma GCC unroll 8
    for (int64_t j = 0; j < kVectors; ++j) {
      sums[j] = hn::MulAdd(splat(weights[i]), load(value + j * kLanes), sums[j]);
    }
  }
#pragma GCC unroll 8
  for (int64_t j = 0; j < kVectors; ++j) store(sums[j], result + first + j * kLanes);
}

// `unit` has one query, and is the first of `count` heads of the group.
template <class Element>
void attend(const Problem& problem, int64_t group, Unit unit, int64_t count, const View& out,
            const View& lse) {
  const int64_t width = problem.value_width;
  std::array<Head, kMostHeads> storage;
  const std::span heads = std::span(storage).first(count);
  for (Unit each = unit; Head& head : heads) {
    const auto* query = reinterpret_cast<const Element*>(Problem::rows_of(problem.q, each).data);
    for (int64_t i = 0; i < problem.width; i += kLanes) {
      store(hn::Mul(load(query + i), splat(static_cast<float>(problem.scale))), &head.query[i]);
    }
    std::fill_n(head.result.begin(), width, 0.0F);
    head.maximum = kHidden;
    head.sum = 0;
    ++each.head;
  }
  std::array<int32_t, kKeys> seen;
  std::array<float, kKeys> scores{};
  const Rows<Element> keys{problem.keys_of(problem.k, group, 0), seen.data()};
  const Rows<Element> values{problem.keys_of(problem.v, group, 0), seen.data()};
  int64_t next = problem.tree->token_of(unit.first);
  while (const int64_t found = problem.tree->ancestors(unit.first, next, seen)) {
    for (Head& head : heads) {
      for (int64_t i = 0; i < found; ++i)
        scores[i] = dot(head.query.data(), keys[i], problem.width);
      const float shrink =
          update_softmax(scores.data(), found, static_cast<float>(problem.softcap), head);
      int64_t first = 0;
      for (; first + 8 * kLanes <= width; first += 8 * kLanes) {
        add_values<8>(scores.data(), values, found, shrink, first, head.result.data());
      }
      for (; first < width; first += kLanes) {
        add_values<1>(scores.data(), values, found, shrink, first, head.result.data());
      }
    }
  }
  for (const Head& head : heads) {
    const Floats inverse = splat(head.sum == 0 ? 0 : 1 / head.sum);
    auto* result = reinterpret_cast<Element*>(Problem::rows_of(out, unit).data);
    for (int64_t i = 0; i < width; i += kLanes) {
      store(hn::Mul(load(&head.result[i]), inverse), result + i);
    }
    lse.as<float>()[problem.query_index(unit)] =
        head.sum == 0 ? 0 : head.maximum + std::log(head.sum);
    ++unit.head;
  }
}

}  // namespace
}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels::tiled {

bool forward_by_ancestors(const Context& ctx, const Problem& problem, const View& out,
                          const View& lse) {
  const auto fits = [](int64_t width) {
    return width == padded(width) && width <= HWY_NAMESPACE::kWidest;
  };
  const DType dtype = problem.q.dtype;
  if (problem.tree == nullptr || problem.dropout != 0 || !fits(problem.width) ||
      !fits(problem.value_width) || (dtype != DType::Float32 && dtype != DType::BFloat16)) {
    return false;
  }
  const int64_t pairs = problem.tree->sparse_pairs();
  if (pairs == 0) return false;
  const auto loop =
      dtype == DType::Float32 ? WHERRY_SIMD(attend<float>) : WHERRY_SIMD(attend<BFloat16>);
  const int64_t work = problem.groups * problem.sharing * pairs * problem.width;
  const int threads = parts_for(ctx, work, kGrain);
  // Heads share each reading of the keys, unless that would leave threads without work.
  const bool shares = threads == 1 || problem.groups * problem.queries >= int64_t{2} * threads;
  const int64_t together = shares ? HWY_NAMESPACE::kMostHeads : 1;
  const int64_t slices = ceil_div(problem.sharing, together);
  claim_items(threads, problem.groups * problem.queries * slices, [&](int /*part*/, int64_t item) {
    const int64_t group = item / slices / problem.queries;
    const int64_t head = item % slices * together;
    Unit unit = problem.unit(group, head);
    unit.first = item / slices % problem.queries;
    loop(problem, group, unit, std::min(together, problem.sharing - head), out, lse);
  });
  return true;
}

}  // namespace wherry::kernels::tiled
#endif
