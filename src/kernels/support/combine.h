// The ways in which reductions, scans and scatters combine two values. Integers wrap, and NaN wins.
#pragma once

#include <cstdint>
#include <type_traits>

namespace wherry::kernels::combine {

template <class T>
T plus(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return T(a + b);
  }
}

template <class T>
T times(T a, T b) {
  if constexpr (std::is_same_v<T, bool>) {
    return a && b;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  } else {
    return T(a * b);
  }
}

template <class T>
bool is_nan(T x) {
  if constexpr (std::is_integral_v<T>) {
    return false;
  } else {
    return __builtin_isnan(static_cast<double>(x));
  }
}

template <class T>
T greater(T a, T b) {
  return a > b || is_nan(a) ? a : b;
}

template <class T>
T lesser(T a, T b) {
  return a < b || is_nan(a) ? a : b;
}

}  // namespace wherry::kernels::combine
