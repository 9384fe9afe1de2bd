// Element types, and PyTorch's rules for mixing them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "core/error.h"
#include "core/half.h"

namespace wherry {

// Ordered so that promotion takes the later of two, except for the pair of 16-bit floats.
enum class DType : uint8_t { Bool, UInt8, Int32, Int64, Float16, BFloat16, Float32, Float64 };
inline constexpr int kDTypeCount = 8;

constexpr int64_t itemsize(DType dtype) {
  constexpr std::array<int64_t, kDTypeCount> kSizes{1, 1, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<size_t>(dtype)];
}

constexpr std::string_view to_string(DType dtype) {
  constexpr std::array<std::string_view, kDTypeCount> kNames{
      "bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<size_t>(dtype)];
}

constexpr bool is_floating(DType dtype) { return dtype >= DType::Float16; }

// 0 for bool, 1 for integers, 2 for floats.
constexpr int category(DType dtype) {
  return static_cast<int>(dtype != DType::Bool) + static_cast<int>(is_floating(dtype));
}

constexpr DType promote_types(DType a, DType b) {
  if (a != b && itemsize(a) == 2 && itemsize(b) == 2) return DType::Float32;
  return a > b ? a : b;
}

// Whether an in-place op may store a result of one type in a tensor of another.
constexpr bool can_cast(DType from, DType to) { return category(from) <= category(to); }

// Calls body(std::type_identity<T>{}) with the C++ type of `dtype`.
template <class Body>
decltype(auto) with_type(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::Bool:
      return body(std::type_identity<bool>{});
    case DType::UInt8:
      return body(std::type_identity<uint8_t>{});
    case DType::Int32:
      return body(std::type_identity<int32_t>{});
    case DType::Int64:
      return body(std::type_identity<int64_t>{});
    case DType::Float16:
      return body(std::type_identity<Float16>{});
    case DType::BFloat16:
      return body(std::type_identity<BFloat16>{});
    case DType::Float32:
      return body(std::type_identity<float>{});
    case DType::Float64:
      break;
  }
  return body(std::type_identity<double>{});
}

}  // namespace wherry

template <>
struct fmt::formatter<wherry::DType> : wherry::TextFormatter {};
