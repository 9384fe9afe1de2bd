#include "generated/kernels/sort.h"

#include <bit>
#include <cstring>

#include "kernels/support/combine.h"
#include "kernels/support/lane.h"
#include "kernels/support/scratch.h"

namespace wherry::kernels {
namespace {

constexpr int64_t kSortCost = 16;

// A result without `dim`, seen as if it had kept it.
View with_dim(View result, const View& x, int64_t dim) {
  if (result.ndim() == x.ndim()) return result;
  result.shape = result.shape.inserted(dim, 1);
  result.strides = result.strides.inserted(dim, 1);
  return result;
}

template <class T, bool Greatest>
int64_t position_of_extreme(const Lane& x, int64_t length) {
  LaneBuffer<T> buffer;
  T best = *x.read(0, 1, buffer);
  int64_t position = 0;
  for (int64_t first = 0; first < length; first += kLaneBlock) {
    const int64_t n = std::min(kLaneBlock, length - first);
    const T* values = x.read(first, n, buffer);
    for (int64_t i = 0; i < n; ++i) {
      if (Greatest ? values[i] <= best : values[i] >= best) continue;
      if (combine::is_nan(values[i])) return first + i;
      best = values[i];
      position = first + i;
    }
  }
  return position;
}

// `values` may be absent.
void find_extremes(const Context& ctx, const View& x, int64_t dim, bool greatest,
                   const View& values, const View& indices) {
  int64_t (*find)(const Lane&, int64_t) = nullptr;
  with_lane_type(x.dtype, [&]<class T>(T) {
    find = greatest ? position_of_extreme<T, true> : position_of_extreme<T, false>;
  });
  const View found = with_dim(values ? values : indices, x, dim);
  const View positions = with_dim(indices, x, dim);
  LaneSet<3>({&x, &found, &positions}, dim, 2).for_each(ctx, [&](const auto& lanes, int) {
    const int64_t position = find(lanes[0], lane_length(x, dim));
    if (values) std::memcpy(lanes[1].data, lanes[0].at(position), itemsize(x.dtype));
    lanes[2].set(0, position);
  });
}

// Integers that are ordered as the values are, with NaN last and both zeros alike.
int64_t sort_key(int64_t value) { return value; }
int64_t sort_key(double value) {
  if (combine::is_nan(value)) return INT64_MAX;
  const auto bits = std::bit_cast<int64_t>(value);
  return bits < 0 ? -(bits & INT64_MAX) : bits;
}

// A key and a position, which makes the order stable.
using Entry = std::pair<int64_t, int64_t>;

template <class T>
void read_entries(const Lane& x, int64_t length, bool descending, Entry* entries) {
  LaneBuffer<T> buffer;
  for_lane_blocks(length, [&](int64_t first, int64_t n) {
    const T* values = x.read(first, n, buffer);
    for (int64_t i = 0; i < n; ++i) {
      entries[first + i] = {descending ? ~sort_key(values[i]) : sort_key(values[i]), first + i};
    }
  });
}

}  // namespace

void max_dim(const Context& ctx, const View& x, int64_t dim, bool /*keepdim*/, const View& values,
             const View& indices) {
  find_extremes(ctx, x, dim, true, values, indices);
}

void min_dim(const Context& ctx, const View& x, int64_t dim, bool /*keepdim*/, const View& values,
             const View& indices) {
  find_extremes(ctx, x, dim, false, values, indices);
}

void argmax(const Context& ctx, const View& x, int64_t dim, bool /*keepdim*/, const View& out) {
  find_extremes(ctx, x, dim, true, View(), out);
}

void argmin(const Context& ctx, const View& x, int64_t dim, bool /*keepdim*/, const View& out) {
  find_extremes(ctx, x, dim, false, View(), out);
}

int64_t topk_scratch(const Context& ctx, const View& x, int64_t dim, int64_t /*k*/,
                     bool /*largest*/, const View& values, const View& indices) {
  const int parts = LaneSet<3>({&x, &values, &indices}, dim, kSortCost).parts(ctx);
  return Scratch::bytes_of<Entry>(checked_product(parts, lane_length(x, dim)));
}

void topk(const Context& ctx, const View& x, int64_t dim, int64_t k, bool largest,
          const View& values, const View& indices) {
  const LaneSet<3> set({&x, &values, &indices}, dim, kSortCost);
  const int64_t length = lane_length(x, dim);
  auto* all_entries = Scratch(ctx).take<Entry>(set.parts(ctx) * length);
  const auto read = is_floating(x.dtype) ? read_entries<double> : read_entries<int64_t>;
  set.for_each(ctx, [&](const auto& lanes, int part) {
    Entry* entries = all_entries + part * length;
    read(lanes[0], length, largest, entries);
    if (k < length / 16) {
      std::partial_sort(entries, entries + k, entries + length);
    } else {
      std::nth_element(entries, entries + k, entries + length);
      std::sort(entries, entries + k);
    }
    for (int64_t i = 0; i < lane_length(values, dim); ++i) {
      std::memcpy(lanes[1].at(i), lanes[0].at(entries[i].second), itemsize(x.dtype));
      lanes[2].set(i, entries[i].second);
    }
  });
}

int64_t sort_scratch(const Context& ctx, const View& x, int64_t dim, bool descending,
                     const View& values, const View& indices) {
  return topk_scratch(ctx, x, dim, lane_length(x, dim), descending, values, indices);
}

void sort(const Context& ctx, const View& x, int64_t dim, bool descending, const View& values,
          const View& indices) {
  topk(ctx, x, dim, lane_length(x, dim), descending, values, indices);
}

void searchsorted(const Context& ctx, const View& sorted, const View& values, bool right,
                  const View& out) {
  const int64_t length = sorted.shape[-1];
  with_lane_type(ctx.dtype, [&]<class T>(T) {
    const auto element = [](const View& x, int64_t i) {
      T converted;
      return *read_as(x, i, 1, &converted);
    };
    parallel_for(ctx, out.numel(), grain_for(kSortCost), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = sorted.ndim() == 1 ? 0 : i / values.shape[-1] * length;
        const T value = element(values, i);
        int64_t low = 0;
        for (int64_t high = length; low < high;) {
          const int64_t middle = low + (high - low) / 2;
          const T bound = element(sorted, row + middle);
          if (right ? bound > value : bound >= value) {
            high = middle;
          } else {
            low = middle + 1;
          }
        }
        out.as<int64_t>()[i] = low;
      }
    });
  });
}

}  // namespace wherry::kernels
