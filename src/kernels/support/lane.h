// A lane is a tensor's elements along one dimension. Kernels read and write it a block at a time in
// their working type, so that one loop serves every dtype and stride.
#pragma once

#include "kernels/support/convert.h"
#include "kernels/support/grid.h"
#include "kernels/support/parallel.h"

namespace wherry::kernels {

// A few blocks fit in the first-level cache, and a float32 sum of one loses next to nothing.
inline constexpr int64_t kLaneBlock = 1024;

template <class T>
using LaneBuffer = std::array<T, kLaneBlock>;

struct Lane {
  std::byte* data = nullptr;
  DType dtype = DType::Float32;
  int64_t step = 1;

  Lane() = default;
  explicit Lane(const View& x, int64_t offset = 0, int64_t stride = 1)
      : data(x.data + offset * itemsize(x.dtype)), dtype(x.dtype), step(stride) {}

  std::byte* at(int64_t i) const { return data + i * step * itemsize(dtype); }

  // The lane's own memory if it is an array of T, else `buffer`. write() then stores the values.
  template <class T>
  T* place(int64_t first, LaneBuffer<T>& buffer) const {
    return dtype == kDTypeOf<T> && step == 1 ? reinterpret_cast<T*>(data) + first : buffer.data();
  }

  // Null for the lane of an absent tensor.
  template <class T>
  const T* read(int64_t first, int64_t count, LaneBuffer<T>& buffer) const {
    if (data == nullptr) return nullptr;
    T* values = place(first, buffer);
    if (values == buffer.data()) convert(at(first), dtype, step, values, kDTypeOf<T>, 1, count);
    return values;
  }

  template <class T>
  void write(const T* values, int64_t first, int64_t count) const {
    if (static_cast<const void*>(values) == at(first)) return;
    convert(values, kDTypeOf<T>, 1, at(first), dtype, step, count);
  }

  double get(int64_t i) const {
    if (dtype == DType::Float32) return *reinterpret_cast<const float*>(at(i));
    double value = 0;
    convert(at(i), dtype, &value, DType::Float64, 1);
    return value;
  }

  template <class T>
  void set(int64_t i, T value) const {
    if (dtype == DType::Float32) {
      *reinterpret_cast<float*>(at(i)) = static_cast<float>(value);
    } else if (dtype == kDTypeOf<T>) {
      *reinterpret_cast<T*>(at(i)) = value;
    } else {
      convert(&value, kDTypeOf<T>, at(i), dtype, 1);
    }
  }
};

// body(first, count) for the blocks of [0, length).
template <class Body>
void for_lane_blocks(int64_t length, const Body& body) {
  for (int64_t first = 0; first < length; first += kLaneBlock) {
    body(first, std::min(kLaneBlock, length - first));
  }
}

// Calls body(T{}) with the type that floats of `dtype` are worked on in.
template <class Body>
void with_lane_float(DType dtype, const Body& body) {
  if (dtype == DType::Float64) return body(double{});
  body(float{});
}

// The same for any dtype: integers and bool are worked on in int64.
template <class Body>
void with_lane_type(DType dtype, const Body& body) {
  if (!is_floating(dtype)) return body(int64_t{});
  with_lane_float(dtype, body);
}

// A tensor without dimensions counts as one lane of one element.
inline int64_t lane_length(const Layout& x, int64_t dim) {
  return x.ndim() == 0 ? 1 : x.shape[dim];
}

// The lanes along `dim` of N tensors, whose other dimensions match those of the first.
template <size_t N>
class LaneSet {
 public:
  using Group = std::array<Lane, N>;

  // `cost` is the work on one element, in cheap operations.
  LaneSet(const std::array<const View*, N>& views, int64_t dim, int64_t cost)
      : views_(views), dim_(dim), grain_(grain_for(cost * lane_length(*views[0], dim))) {
    for (int64_t d = 0; d < views[0]->ndim(); ++d) {
      if (d == dim) continue;
      typename Grid<N>::Offsets steps;
      for (size_t k = 0; k < N; ++k) steps[k] = views[k]->strides[d];
      grid_.add(views[0]->shape[d], steps);
    }
  }

  int parts(const Context& ctx) const { return parts_for(ctx, grid_.count(), grain_); }

  // body(lanes, part), in parallel.
  void for_each(const Context& ctx, Callback<const Group&, int> body) const {
    parallel_parts(ctx, grid_.count(), grain_, [&](int part, int64_t begin, int64_t end) {
      grid_.for_each(begin, end, [&](const auto& offsets) {
        Group lanes;
        for (size_t k = 0; k < N; ++k) {
          const View& x = *views_[k];
          lanes[k] = Lane(x, offsets[k], x.ndim() == 0 ? 1 : x.strides[dim_]);
        }
        body(lanes, part);
      });
    });
  }

 private:
  std::array<const View*, N> views_;
  int64_t dim_;
  int64_t grain_;
  Grid<N> grid_;
};

}  // namespace wherry::kernels
