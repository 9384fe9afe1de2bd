// The arguments of an op that are not tensors.
#pragma once

#include <concepts>
#include <string>
#include <variant>
#include <vector>

#include "core/dims.h"
#include "core/dtype.h"

namespace wherry {

// A Python number, which keeps its kind: an int64 does not survive a trip through double.
class Scalar {
 public:
  Scalar(bool value) : integer_(value ? 1 : 0), dtype_(DType::Bool) {}
  template <std::integral T>
  Scalar(T value) : integer_(static_cast<int64_t>(value)), dtype_(DType::Int64) {}
  template <std::floating_point T>
  Scalar(T value) : real_(value), dtype_(DType::Float64) {}

  DType dtype() const { return dtype_; }  // Bool, Int64 or Float64.
  template <class T>
  T as() const {
    if constexpr (std::is_class_v<T>) {
      return T(as<float>());
    } else {
      return is_floating(dtype_) ? static_cast<T>(real_) : static_cast<T>(integer_);
    }
  }

 private:
  double real_ = 0;
  int64_t integer_ = 0;
  DType dtype_;
};

// One draw from the random stream. Element i of a random op's result is a function of
// (seed, offset, i) alone, so it depends neither on threads nor on when the op runs.
struct Random {
  uint64_t seed = 0;
  uint64_t offset = 0;
  // A tile of a result has the numbers that it would have in the whole: those from `first` on,
  // with `gap` left out after each `run`.
  int64_t first = 0;
  int64_t run = 0;
  int64_t gap = 0;
};

// double, Scalar and Random are arguments of a plan, so they must not affect shapes, strides or
// scratch. The others are part of its structure.
using Attr = std::variant<bool, int64_t, Dims, DType, double, Scalar, Random>;
using Attrs = std::vector<Attr>;

inline bool is_structural(const Attr& attr) {
  return !std::holds_alternative<double>(attr) && !std::holds_alternative<Scalar>(attr) &&
         !std::holds_alternative<Random>(attr);
}

std::string to_string(const Attr& attr);

}  // namespace wherry
