// GGUF's block formats, and the shapes of matrices that are stored in them.
#pragma once

#include <array>

#include "schema/rules/row.h"

namespace wherry::rules {

// The numbers are GGUF's.
enum class BlockType : uint8_t {
  None = 0,
  Q4_0 = 2,
  Q4_1 = 3,
  Q5_0 = 6,
  Q5_1 = 7,
  Q8_0 = 8,
  Q4_K = 12,
  Q5_K = 13,
  Q6_K = 14,
};

struct BlockFormat {
  BlockType type;
  std::string_view name;
  int64_t values;
  int64_t bytes;
};

inline constexpr std::array<BlockFormat, 8> kBlockFormats{{{BlockType::Q4_0, "Q4_0", 32, 18},
                                                           {BlockType::Q4_1, "Q4_1", 32, 20},
                                                           {BlockType::Q5_0, "Q5_0", 32, 22},
                                                           {BlockType::Q5_1, "Q5_1", 32, 24},
                                                           {BlockType::Q8_0, "Q8_0", 32, 34},
                                                           {BlockType::Q4_K, "Q4_K", 256, 144},
                                                           {BlockType::Q5_K, "Q5_K", 256, 176},
                                                           {BlockType::Q6_K, "Q6_K", 256, 210}}};

constexpr const BlockFormat& block_format(int64_t type) {
  for (const BlockFormat& format : kBlockFormats) {
    if (static_cast<int64_t>(format.type) == type) return format;
  }
  fail(ErrorKind::Value,
       "GGUF type {} is not supported: use Q4_0 (2), Q4_1 (3), Q5_0 (6), Q5_1 (7), Q8_0 (8), "
       "Q4_K (12), Q5_K (13) or Q6_K (14)",
       type);
}

// The shape of the values that `blocks` hold.
inline Dims unpacked_shape(const View& blocks, int64_t type) {
  const BlockFormat& format = block_format(type);
  require(
      blocks.dtype == DType::UInt8 && blocks.ndim() >= 1 && blocks.shape[-1] % format.bytes == 0,
      "rows of {} must be uint8, in whole blocks of {} bytes, but blocks is {}", format.name,
      format.bytes, blocks);
  return blocks.shape.with(-1, blocks.shape[-1] / format.bytes * format.values);
}

inline Dims quantized_shape(const View& x, int64_t type) {
  const BlockFormat& format = block_format(type);
  require_value(format.type == BlockType::Q8_0 || format.type == BlockType::Q4_0,
                "{} can only be read: quantize to Q8_0 (8) or Q4_0 (2)", format.name);
  require(x.ndim() >= 1 && x.shape[-1] % format.values == 0,
          "the rows must be whole blocks of {} values, but x is {}", format.values, x.shape);
  return x.shape.with(-1, x.shape[-1] / format.values * format.bytes);
}

inline void require_narrow_float(const View& x) {
  require(is_floating(x.dtype) && x.dtype != DType::Float64,
          "x must be float32, bfloat16 or float16, but is {}", x);
}

}  // namespace wherry::rules
