#include "kernels/support/convert.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/support/convert_simd.h"

namespace wherry::kernels {
namespace {

// Loops over bytes vectorize, and loops over bool do not.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class To, class From>
Stored<To> converted(From value) {
  if constexpr (std::is_same_v<From, To>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return converted<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    // C++ leaves NaN and values out of range undefined. This is what PyTorch gives on x86.
    using Wide = std::conditional_t<sizeof(To) == 4, int32_t, int64_t>;
    constexpr Wide kLeast = std::numeric_limits<Wide>::min();
    const bool fits = std::abs(value) < -static_cast<From>(kLeast);
    return static_cast<To>(fits ? static_cast<Wide>(value) : kLeast);
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
void convert_row(const void* from, int64_t from_step, void* to, int64_t to_step, int64_t count) {
  const auto* source = static_cast<const From*>(from);
  auto* target = static_cast<Stored<To>*>(to);
  if (from_step == 0 && to_step == 1) {
    const Stored<To> value = converted<To>(*source);
    return fill_row(&value, sizeof(value), to, count);
  }
  if (from_step == 1 && to_step == 1) {
    constexpr bool kFromFloat = std::is_same_v<From, float>;
    constexpr bool kToFloat = std::is_same_v<To, float>;
    if constexpr (std::is_same_v<From, To>) {
      if (from != to) std::memcpy(to, from, count * sizeof(To));
      return;
    } else if constexpr ((kFromFloat && std::is_class_v<To>) ||
                         (kToFloat && std::is_class_v<From>)) {
      return convert_halves(source, target, count);
    } else if constexpr (kFromFloat || kToFloat) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) target[i] = converted<To>(source[i]);
      return;
    }
  }
  for (int64_t i = 0; i < count; ++i) target[i * to_step] = converted<To>(source[i * from_step]);
}

using RowConverter = void (*)(const void*, int64_t, void*, int64_t, int64_t);

RowConverter converter(DType from, DType to) {
  if (from == DType::Bool && to == DType::Bool) return &convert_row<uint8_t, uint8_t>;
  return with_type(from, [to]<class From>(std::type_identity<From>) {
    return with_type(to, []<class To>(std::type_identity<To>) -> RowConverter {
      return &convert_row<Stored<From>, To>;
    });
  });
}

Plane transposed(const Plane& plane) {
  return {plane.data, plane.dtype, plane.column_step, plane.row_step};
}

Plane from_element(const Plane& plane, int64_t row, int64_t column) {
  Plane rest = plane;
  rest.data += (row * plane.row_step + column * plane.column_step) * itemsize(plane.dtype);
  return rest;
}

void convert_rows(const Plane& from, const Plane& to, int64_t rows, int64_t columns) {
  if (rows == 0 || columns == 0) return;
  constexpr int64_t kShortRow = 8;
  if (columns < kShortRow && rows > columns) {
    return convert_rows(transposed(from), transposed(to), columns, rows);
  }
  const RowConverter row_converter = converter(from.dtype, to.dtype);
  for (int64_t row = 0; row < rows; ++row) {
    row_converter(from_element(from, row, 0).data, from.column_step, from_element(to, row, 0).data,
                  to.column_step, columns);
  }
}

}  // namespace

void convert(const void* from, DType from_type, int64_t from_step, void* to, DType to_type,
             int64_t to_step, int64_t count) {
  if (count > 0) converter(from_type, to_type)(from, from_step, to, to_step, count);
}

void convert(const Plane& from, const Plane& to, int64_t rows, int64_t columns) {
  if (rows == 1 ||
      (from.row_step == columns * from.column_step && to.row_step == columns * to.column_step)) {
    return convert_rows(from, to, 1, rows * columns);
  }
  if (to.row_step == 1 && to.column_step != 1) {
    return convert(transposed(from), transposed(to), columns, rows);
  }
  const bool transposes = from.row_step == 1 && from.column_step > 1 && to.column_step == 1;
  if (!transposes || from.dtype != to.dtype) return convert_rows(from, to, rows, columns);

  const int64_t side = transpose_squares(from, to, rows, columns);
  const int64_t done_rows = side == 0 ? 0 : rows / side * side;
  const int64_t done_columns = side == 0 ? 0 : columns / side * side;
  convert_rows(from_element(from, 0, done_columns), from_element(to, 0, done_columns), done_rows,
               columns - done_columns);
  convert_rows(from_element(from, done_rows, 0), from_element(to, done_rows, 0), rows - done_rows,
               columns);
}

}  // namespace wherry::kernels
