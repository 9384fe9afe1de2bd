// Conditions shared by the ops whose kernels work a row at a time.
#pragma once

#include <optional>

#include "schema/rules.h"

namespace wherry::rules {

// The elements between rows, if all dimensions but the last can be walked as one.
inline std::optional<int64_t> row_stride(const Layout& x) {
  std::optional<int64_t> stride;
  int64_t rows = 1;
  for (int64_t dim = x.ndim() - 2; dim >= 0; --dim) {
    if (x.shape[dim] == 1) continue;
    if (!stride) stride = x.strides[dim];
    if (x.strides[dim] != *stride * rows && x.numel() > 0) return std::nullopt;
    rows *= x.shape[dim];
  }
  return stride.value_or(x.ndim() > 0 ? x.shape[-1] : 1);
}

inline bool has_even_rows(const Layout& x) { return row_stride(x).has_value(); }

inline bool has_unit_stride(const Layout& x) {
  return x.ndim() == 0 || x.shape[-1] == 1 || x.strides[-1] == 1 || x.numel() == 0;
}

inline bool has_packed_rows(const Layout& x) { return has_even_rows(x) && has_unit_stride(x); }

inline bool broadcasts_to(const Dims& shape, const Dims& target) {
  if (shape.size() > target.size()) return false;
  for (int64_t i = 1; i <= shape.size(); ++i) {
    if (shape[-i] != 1 && shape[-i] != target[-i]) return false;
  }
  return true;
}

// Kernels convert among float32 and the 16-bit floats as they read. Other dtypes must match.
inline void require_mixable(const View& first, LayoutList others) {
  const auto is_narrow = [](DType dtype) { return is_floating(dtype) && dtype != DType::Float64; };
  for (const Layouts& list : others) {
    for (const View& other : list) {
      const bool mixable = is_narrow(first.dtype) && is_narrow(other.dtype);
      require(!other || other.dtype == first.dtype || mixable,
              "the operands must have the same dtype, but got {} and {}", first, other);
    }
  }
}

// For what a forward op made and its backward op reads.
inline void require_layout(std::string_view name, const View& x, const Dims& shape, DType dtype) {
  require(x.shape == shape && x.dtype == dtype, "{} must be {}{}, but is {}", name, dtype, shape,
          x);
}

}  // namespace wherry::rules
