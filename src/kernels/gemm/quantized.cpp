// The ops that make and read GGUF blocks.
#include "generated/kernels/quantized.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/gemm/factor.h"
#include "kernels/support/parallel.h"

namespace wherry::kernels {
namespace {

using Group = std::array<float, kGroupValues>;

// The first value of the greatest magnitude, or NaN if there is one.
float extreme_of(const Group& x) {
  uint32_t most = 0;
  const auto magnitude = [](float value) { return std::bit_cast<uint32_t>(std::abs(value)); };
  for (const float value : x) most = std::max(most, magnitude(value));
  return *std::ranges::find(x, most, magnitude);
}

// Scales too small to invert are zero in float16, and so their codes do not matter.
float inverse_of(float scale) { return std::abs(scale) < 0x1p-126F ? 0 : 1 / scale; }

void write_q8(const Group& x, float scale, uint8_t* codes) {
  const float inverse = inverse_of(scale);
  std::array<int8_t, kGroupValues> rounded;
  for (size_t i = 0; i < x.size(); ++i) {
    // Halves go away from zero.
    const auto twice = static_cast<int32_t>(x[i] * inverse * 2);
    rounded[i] = static_cast<int8_t>(twice - twice / 2);
  }
  std::memcpy(codes, rounded.data(), rounded.size());
}

void write_q4(const Group& x, float scale, uint8_t* codes) {
  const float inverse = inverse_of(scale);
  std::array<uint8_t, kGroupValues> rounded;
  for (size_t i = 0; i < x.size(); ++i) {
    rounded[i] = static_cast<uint8_t>(std::min(static_cast<int32_t>(x[i] * inverse + 8.5F), 15));
  }
  for (size_t i = 0; i < 16; ++i) codes[i] = rounded[i] | rounded[i + 16] << 4;
}

}  // namespace

void dequantize(const Context& ctx, const View& blocks, int64_t type, const View& out) {
  const Factor values = quantized_rows(blocks, type);
  parallel_for(ctx, out.numel() / kGroupValues, grain_for(kGroupValues),
               [&](int64_t begin, int64_t end) {
                 read_row(from(values, 0, begin * kGroupValues), (end - begin) * kGroupValues,
                          out.as<float>() + begin * kGroupValues);
               });
}

void quantize(const Context& ctx, const View& x, int64_t type, const View& out) {
  const rules::BlockFormat& format = rules::block_format(type);
  const bool wide = format.type == BlockType::Q8_0;
  std::atomic<bool> fits = true;
  parallel_for(ctx, x.numel() / kGroupValues, grain_for(4 * kGroupValues),
               [&](int64_t begin, int64_t end) {
                 Group group;
                 for (int64_t i = begin; i < end; ++i) {
                   convert(x.data + i * kGroupValues * itemsize(x.dtype), x.dtype, group.data(),
                           DType::Float32, kGroupValues);
                   const float extreme = extreme_of(group);
                   const float scale = wide ? std::abs(extreme) / 127 : extreme / -8;
                   const Float16 stored(scale);
                   if (!std::isfinite(static_cast<float>(stored))) return fits.store(false);
                   uint8_t* block = out.as<uint8_t>() + i * format.bytes;
                   std::memcpy(block, &stored, sizeof(stored));
                   (wide ? write_q8 : write_q4)(group, scale, block + sizeof(stored));
                 }
               });
  require_value(fits, "x has a NaN, an infinity, or a value too large for the float16 scales of {}",
                format.name);
}

}  // namespace wherry::kernels
