// Splits a kernel's work among OpenMP's threads. Bodies must not throw.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/kernel_context.h"

namespace wherry::kernels {

// The number of cheap element operations that are worth a thread.
inline constexpr int64_t kGrain = 32768;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The grain of items that each cost `work` cheap element operations.
constexpr int64_t grain_for(int64_t work) { return ceil_div(kGrain, std::max<int64_t>(work, 1)); }

// How many parts `count` items are split into, so that each has at least `grain`. Scratch
// functions call it to size per-part buffers.
inline int parts_for(const Context& ctx, int64_t count, int64_t grain) {
  if (count < 2 * grain) return 1;
  return static_cast<int>(std::min<int64_t>(count / grain, ctx.threads));
}

// The first item of a part; part `parts` starts at `count`.
constexpr int64_t part_begin(int64_t count, int parts, int part) {
  return count / parts * part + std::min<int64_t>(part, count % parts);
}

// A callable that is borrowed, so that a loop need not be a template.
template <class... Args>
class Callback {
 public:
  template <class Body>
  Callback(const Body& body)
      : body_(&body),
        call_([](const void* self, Args... args) { (*static_cast<const Body*>(self))(args...); }) {}
  void operator()(Args... args) const { call_(body_, args...); }

 private:
  const void* body_;
  void (*call_)(const void*, Args...);
};

// Calls body(part) once for each part, even if OpenMP grants fewer threads.
void run_parts(int parts, Callback<int> body);

// body(part, begin, end), for consecutive ranges that cover [0, count). Small work runs at once
// on the calling thread, with no OpenMP region.
template <class Body>
void parallel_parts(const Context& ctx, int64_t count, int64_t grain, const Body& body) {
  const int parts = parts_for(ctx, count, grain);
  run_parts(parts, [&](int part) {
    body(part, part_begin(count, parts, part), part_begin(count, parts, part + 1));
  });
}

// Calls body(begin, end) for pieces of each part's range. See parallel_for().
void run_pieces(int parts, int64_t count, int64_t grain, Callback<int64_t, int64_t> body);

// body(begin, end), for ranges that cover [0, count) and are the same on every run. A thread starts
// on its own part, which its cache may hold from the last op, and then helps with the others.
template <class Body>
void parallel_for(const Context& ctx, int64_t count, int64_t grain, const Body& body) {
  run_pieces(parts_for(ctx, count, grain), count, grain, body);
}

// The sum of body(begin, end) over the parts. They are added in order, so every run with the same
// number of threads gives the same result.
template <class Body>
double parallel_sum(const Context& ctx, int64_t count, int64_t grain, const Body& body) {
  constexpr int kMaxParts = 128;
  std::array<double, kMaxParts> partial{};
  grain = std::max(grain, ceil_div(count, kMaxParts));
  parallel_parts(ctx, count, grain,
                 [&](int part, int64_t begin, int64_t end) { partial[part] = body(begin, end); });
  double sum = 0;
  for (int part = 0; part < parts_for(ctx, count, grain); ++part) sum += partial[part];
  return sum;
}

}  // namespace wherry::kernels
