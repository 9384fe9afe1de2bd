// Moves elements between dtypes, a block at a time. Floats round to nearest even; floats become
// integers by truncation, and integers wrap.
#pragma once

#include "core/layout.h"

namespace wherry::kernels {

template <class T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float>      ? DType::Float32
                                  : std::is_same_v<T, double>   ? DType::Float64
                                  : std::is_same_v<T, BFloat16> ? DType::BFloat16
                                  : std::is_same_v<T, Float16>  ? DType::Float16
                                  : std::is_same_v<T, int64_t>  ? DType::Int64
                                  : std::is_same_v<T, int32_t>  ? DType::Int32
                                  : std::is_same_v<T, uint8_t>  ? DType::UInt8
                                                                : DType::Bool;

// What arithmetic on a dtype is done in: float32, float64 or int64.
constexpr DType working_type(DType dtype) {
  if (!is_floating(dtype)) return DType::Int64;
  return dtype == DType::Float64 ? DType::Float64 : DType::Float32;
}

// Converts `count` elements, on the calling thread. Steps are in elements, and may be zero or
// negative. The two may be the very same elements, but must not overlap otherwise.
void convert(const void* from, DType from_type, int64_t from_step, void* to, DType to_type,
             int64_t to_step, int64_t count);

inline void convert(const void* from, DType from_type, void* to, DType to_type, int64_t count) {
  convert(from, from_type, 1, to, to_type, 1, count);
}

// Elements [first, first + count) of x's memory as T: x's own if it holds T, else in `buffer`.
template <class T>
const T* read_as(const View& x, int64_t first, int64_t count, T* buffer) {
  if (x.dtype == kDTypeOf<T>) return x.as<T>() + first;
  convert(x.data + first * itemsize(x.dtype), x.dtype, buffer, kDTypeOf<T>, count);
  return buffer;
}

// Where to compute elements of `out` as T. Pass the result to write_back() afterwards.
template <class T>
T* write_as(const View& out, int64_t first, T* buffer) {
  return out.dtype == kDTypeOf<T> ? out.as<T>() + first : buffer;
}

template <class T>
void write_back(const T* values, const View& out, int64_t first, int64_t count) {
  convert(values, kDTypeOf<T>, out.data + first * itemsize(out.dtype), out.dtype, count);
}

// A matrix in memory. Steps are in elements.
struct Plane {
  std::byte* data;
  DType dtype;
  int64_t row_step;
  int64_t column_step;
};

// The same for a matrix that fits in the cache. It has a fast path for transposing.
void convert(const Plane& from, const Plane& to, int64_t rows, int64_t columns);

}  // namespace wherry::kernels
