// The two 16-bit floats, as storage: they convert to and from float, rounding to nearest even.
#pragma once

#include <bit>
#include <cstdint>

namespace wherry {

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    const uint32_t rounded = wide + 0x7fffU + ((wide >> 16) & 1U);
    bits = static_cast<uint16_t>(is_nan ? 0x7fc0U : rounded >> 16);
  }
  operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
};

struct Float16 {
  uint16_t bits;

  Float16() = default;
  explicit Float16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = wide & 0x7fffffffU;
    uint32_t narrow = 0;
    if (magnitude >= 0x47800000U) {
      narrow = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (magnitude < 0x38800000U) {
      // Floats near 0.5 are spaced as subnormal halves are, so the addition does the rounding.
      narrow = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    } else {
      narrow = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    }
    bits = static_cast<uint16_t>(narrow | ((wide >> 16) & 0x8000U));
  }
  operator float() const {
    const uint32_t shifted = (bits & 0x7fffU) << 13;
    const uint32_t magnitude =
        shifted >= 0x0f800000U ? shifted | 0x7f800000U
                               : std::bit_cast<uint32_t>(std::bit_cast<float>(shifted) * 0x1p112F);
    return std::bit_cast<float>(magnitude | ((bits & 0x8000U) << 16));
  }
};

}  // namespace wherry
