#include "kernels/support/convert_simd.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/support/convert_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {

template <class From, class To>
HWY_INLINE void through_floats(const From* from, To* to, int64_t count) {
  constexpr int64_t kAhead = 1024;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    // Callers compute on one block and then convert the next, which can be on its way meanwhile.
    if constexpr (std::is_class_v<From>) __builtin_prefetch(from + i + kAhead);
    if constexpr (std::is_class_v<To>) __builtin_prefetch(to + i + kAhead);
    store(load(from + i), to + i);
  }
  if (i < count) store(load(from + i, count - i), to + i, count - i);
}

void to_bfloat16(const float* from, BFloat16* to, int64_t count) {
  through_floats(from, to, count);
}

void from_bfloat16(const BFloat16* from, float* to, int64_t count) {
  through_floats(from, to, count);
}

// Highway's portable float16 neither rounds to even nor knows infinities, so only x86's is used.
void to_float16(const float* from, Float16* to, int64_t count) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  const hn::Rebind<hwy::float16_t, FloatTag> halves;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(halves, load(from + i)), halves,
               reinterpret_cast<hwy::float16_t*>(to + i));
  }
#endif
  for (; i < count; ++i) to[i] = Float16(from[i]);
}

void from_float16(const Float16* from, float* to, int64_t count) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  const hn::Rebind<hwy::float16_t, FloatTag> halves;
  for (; i + kLanes <= count; i += kLanes) {
    const auto narrow = hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from + i));
    store(hn::PromoteTo(kFloats, narrow), to + i);
  }
#endif
  for (; i < count; ++i) to[i] = from[i];
}

template <class T>
HWY_INLINE void fill_with(const void* value, void* to, int64_t count) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kCount = hn::MaxLanes(hn::ScalableTag<T>());
  T bits;
  std::memcpy(&bits, value, sizeof(T));
  T* target = static_cast<T*>(to);
  if (count < kCount) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(target + i, &bits, sizeof(T));
    return;
  }
  const auto repeated = hn::Set(tag, bits);
  for (int64_t i = 0; i + kCount < count; i += kCount) hn::StoreU(repeated, tag, target + i);
  hn::StoreU(repeated, tag, target + count - kCount);
}

void fill(const void* value, int64_t size, void* to, int64_t count) {
  if (size == 4) return fill_with<uint32_t>(value, to, count);
  if (size == 2) return fill_with<uint16_t>(value, to, count);
  if (size == 8) return fill_with<uint64_t>(value, to, count);
  std::memset(to, *static_cast<const uint8_t*>(value), count);
}

#if HWY_TARGET == HWY_SCALAR

int64_t transpose(const Plane&, const Plane&, int64_t, int64_t) { return 0; }

#else

// Interleaving the two halves of n rows, log2(n) times over, transposes them.
template <class T>
HWY_INLINE void transpose_square(const T* from, int64_t from_step, T* to, int64_t to_step) {
  constexpr int kSide = 16 / sizeof(T);
  const hn::Full128<T> tag;
  hn::Vec<hn::Full128<T> > lines[kSide];
  hn::Vec<hn::Full128<T> > mixed[kSide];
#pragma GCC unroll 8
  for (int i = 0; i < kSide; ++i) lines[i] = hn::LoadU(tag, from + i * from_step);
#pragma GCC unroll 8
  for (int width = 1; width < kSide; width *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(tag, lines[i], lines[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(tag, lines[i], lines[i + kSide / 2]);
    }
#pragma GCC unroll 8
    for (int i = 0; i < kSide; ++i) lines[i] = mixed[i];
  }
#pragma GCC unroll 8
  for (int i = 0; i < kSide; ++i) hn::StoreU(lines[i], tag, to + i * to_step);
}

template <class T>
int64_t transpose_as(const Plane& from, const Plane& to, int64_t rows, int64_t columns) {
  constexpr int64_t kSide = 16 / sizeof(T);
  // Strips one cache line wide: with strides that are powers of two, few lines stay in the cache.
  constexpr int64_t kStrip = 64 / sizeof(T);
  const auto* source = reinterpret_cast<const T*>(from.data);
  auto* target = reinterpret_cast<T*>(to.data);
  const int64_t from_step = from.column_step;
  const int64_t to_step = to.row_step;
  for (int64_t strip = 0; strip < columns; strip += kStrip) {
    const int64_t end = std::min(strip + kStrip, columns);
    for (int64_t row = 0; row + kSide <= rows; row += kSide) {
      for (int64_t column = strip; column + kSide <= end; column += kSide) {
        transpose_square(source + column * from_step + row, from_step,
                         target + row * to_step + column, to_step);
      }
    }
  }
  return kSide;
}

int64_t transpose(const Plane& from, const Plane& to, int64_t rows, int64_t columns) {
  if (itemsize(to.dtype) == 4) return transpose_as<uint32_t>(from, to, rows, columns);
  if (itemsize(to.dtype) == 2) return transpose_as<uint16_t>(from, to, rows, columns);
  return 0;
}

#endif

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

void convert_halves(const float* from, BFloat16* to, int64_t count) {
  WHERRY_SIMD(to_bfloat16)(from, to, count);
}

void convert_halves(const float* from, Float16* to, int64_t count) {
  WHERRY_SIMD(to_float16)(from, to, count);
}

void convert_halves(const BFloat16* from, float* to, int64_t count) {
  WHERRY_SIMD(from_bfloat16)(from, to, count);
}

void convert_halves(const Float16* from, float* to, int64_t count) {
  WHERRY_SIMD(from_float16)(from, to, count);
}

void fill_row(const void* value, int64_t size, void* to, int64_t count) {
  WHERRY_SIMD(fill)(value, size, to, count);
}

int64_t transpose_squares(const Plane& from, const Plane& to, int64_t rows, int64_t columns) {
  return WHERRY_SIMD(transpose)(from, to, rows, columns);
}

}  // namespace wherry::kernels
#endif
