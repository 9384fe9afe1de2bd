// Vectors of 32-bit cells: how many make a panel, and their transposition.

// Highway includes this file once for each target.
#if defined(WHERRY_KERNELS_CELLS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WHERRY_KERNELS_CELLS_INL_H
#undef WHERRY_KERNELS_CELLS_INL_H
#else
#define WHERRY_KERNELS_CELLS_INL_H
#endif

#include "kernels/gemm/tiles.h"
#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {

// Six rows of sums, one row of b and one cell of a fill the registers: 32, or 16.
inline constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
inline constexpr int64_t kPanel = kPanelVectors * kLanes;

#if HWY_TARGET != HWY_SCALAR
// Four cells from each of rows 0, 4, 8 and so on.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const std::byte* data, int64_t row_bytes) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    const hn::Repartition<uint8_t, Tag> bytes;  // Pairs need not be aligned as floats are.
    return hn::BitCast(tag, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(data)));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, data + hn::Lanes(half) * row_bytes, row_bytes),
                       load_quads(half, data, row_bytes));
  }
}
#endif

// kLanes rows of `cells` cells become `cells` vectors.
inline void transpose_rows(const std::byte* rows, int64_t row_bytes, int64_t cells, float* to,
                           int64_t step) {
  const int64_t whole = HWY_TARGET == HWY_SCALAR ? 0 : cells / 4 * 4;
#if HWY_TARGET != HWY_SCALAR
  for (int64_t k = 0; k < whole; k += 4) {
    const std::byte* at = rows + k * kCellBytes;
    const Floats r0 = load_quads(kFloats, at, row_bytes);
    const Floats r1 = load_quads(kFloats, at + row_bytes, row_bytes);
    const Floats r2 = load_quads(kFloats, at + 2 * row_bytes, row_bytes);
    const Floats r3 = load_quads(kFloats, at + 3 * row_bytes, row_bytes);
    const Floats even_low = hn::InterleaveLower(kFloats, r0, r2);
    const Floats odd_low = hn::InterleaveLower(kFloats, r1, r3);
    const Floats even_high = hn::InterleaveUpper(kFloats, r0, r2);
    const Floats odd_high = hn::InterleaveUpper(kFloats, r1, r3);
    store(hn::InterleaveLower(kFloats, even_low, odd_low), to + k * step);
    store(hn::InterleaveUpper(kFloats, even_low, odd_low), to + (k + 1) * step);
    store(hn::InterleaveLower(kFloats, even_high, odd_high), to + (k + 2) * step);
    store(hn::InterleaveUpper(kFloats, even_high, odd_high), to + (k + 3) * step);
  }
#endif
  for (int64_t k = whole; k < cells; ++k) {
    for (int64_t row = 0; row < kLanes; ++row) {
      std::memcpy(to + k * step + row, rows + row * row_bytes + k * kCellBytes, kCellBytes);
    }
  }
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
