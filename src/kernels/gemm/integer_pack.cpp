// Scales and rounds the factors of a product in 16-bit integers.
#include <algorithm>
#include <cmath>

#include "kernels/gemm/blocking.h"
#include "kernels/gemm/integer.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/integer_pack.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm/cells-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockCells = integer_cells(kIntegerBlock);
// Runs this short are packed side by side, since each would wait for its own scale.
constexpr int64_t kShortRun = 64;
constexpr int kAcrossVectors = kPackedAcross / kLanes;

// What a block's scale depends on.
struct Sizes {
  static HWY_INLINE Sizes zero() { return {splat(0), splat(0)}; }

  HWY_INLINE void add(Floats x) {
    squares = hn::MulAdd(x, x, squares);
    greatest = hn::Max(greatest, hn::Abs(x));
  }

  HWY_INLINE Floats scale() const {
    // The squares of tiny values vanish, but no norm is more than 16 times the greatest value.
    const Floats norm = hn::IfThenElse(hn::Lt(greatest, splat(0x1p-50F)),
                                       hn::Mul(greatest, splat(16)), hn::Sqrt(squares));
    const Floats least =
        hn::Max(hn::Mul(norm, splat(1.F / 46000)), hn::Mul(greatest, splat(1.F / 32767)));
    return hn::IfThenElse(hn::IsFinite(squares),
                          hn::Max(least, splat(std::numeric_limits<float>::min())),
                          splat(std::numeric_limits<float>::quiet_NaN()));
  }

  Floats squares;
  Floats greatest;
};

// Rounds low * inverse and high * inverse, which must fit in int16, and joins them in cells.
HWY_INLINE void store_pairs(Floats low, Floats high, Floats inverse, float* to) {
  const hn::RebindToUnsigned<FloatTag> words;
  const auto first = hn::BitCast(words, hn::MulAdd(low, inverse, splat(detail::kRounder)));
  const auto second = hn::BitCast(words, hn::MulAdd(high, inverse, splat(detail::kRounder)));
  const auto cells = hn::Or(hn::And(first, hn::Set(words, 0xffff)), hn::ShiftLeft<16>(second));
  store(hn::BitCast(kFloats, cells), to);
}

// The first and the second values of a vector of pairs.
HWY_INLINE void load_pairs(const float* values, Floats& low, Floats& high) {
  hn::LoadInterleaved2(kFloats, values, low, high);
}

HWY_INLINE void load_pairs(const BFloat16* values, Floats& low, Floats& high) {
#if HWY_TARGET == HWY_SCALAR
  low = load(values);
  high = load(values + 1);
#else
  const auto cells =
      hn::BitCast(kInts, hn::LoadU(hn::Repartition<uint16_t, FloatTag>(), &values->bits));
  low = hn::BitCast(kFloats, hn::ShiftLeft<16>(cells));
  high = hn::BitCast(kFloats, hn::And(cells, hn::Set(kInts, ~0xffff)));
#endif
}

// `count` is a multiple of kIntegerPadding. The run that lies `ahead` is fetched meanwhile.
template <class T>
bool pack_run(const T* values, int64_t count, int64_t ahead, float* to) {
  // All scales come first, so that the wait for one's root overlaps with the sums of the next.
  Floats inverses[kMostIntegerDepth / kIntegerBlock];
  bool finite = true;
  for (int64_t first = 0, block = 0; first < count; first += kIntegerBlock, ++block) {
    Sizes low = Sizes::zero();
    Sizes high = low;
    for (int64_t k = first; k < std::min(count, first + kIntegerBlock); k += 2 * kLanes) {
      __builtin_prefetch(values + ahead + k, 0, 2);
      if constexpr (std::is_same_v<T, float>) {
        low.add(load(values + k));
        high.add(load(values + k + kLanes));
      } else {
        Floats even, odd;
        load_pairs(values + k, even, odd);
        low.add(even);
        high.add(odd);
      }
    }
    low.squares = hn::SumOfLanes(kFloats, hn::Add(low.squares, high.squares));
    low.greatest = hn::MaxOfLanes(kFloats, hn::Max(low.greatest, high.greatest));
    const Floats scale = low.scale();
    inverses[block] = hn::Div(splat(1), scale);
    to[block * kBlockCells] = hn::GetLane(scale);
    finite &= !std::isnan(hn::GetLane(scale));
  }
  for (int64_t first = 0, block = 0; first < count; first += kIntegerBlock, ++block) {
    float* cells = to + block * kBlockCells + 1;
    const Floats inverse = inverses[block];
    const int64_t end = std::min(count, first + kIntegerBlock);
#pragma GCC unroll 2
    for (int64_t k = first; k < end; k += 2 * kLanes, cells += kLanes) {
      __builtin_prefetch(values + ahead + k + kLanes, 0, 2);
      Floats low, high;
      load_pairs(values + k, low, high);
      store_pairs(low, high, inverse, cells);
    }
  }
  return finite;
}

// The first row of x, to at most kMostIntegerDepth.
bool pack_row(const Factor& x, int64_t depth, float* to) {
  if (x.column_step == 1 && depth % kIntegerPadding == 0) {
    if (x.dtype == DType::Float32) {
      return pack_run(reinterpret_cast<const float*>(x.data), depth, 3 * x.row_step, to);
    }
    if (x.dtype == DType::BFloat16) {
      return pack_run(reinterpret_cast<const BFloat16*>(x.data), depth, 6 * x.row_step, to);
    }
  }
  HWY_ALIGN float values[kMostIntegerDepth + kIntegerPadding];
  read_row(x, depth, values);
  std::fill_n(values + depth, kIntegerPadding, 0.F);
  return pack_run(values, round_up(depth, kIntegerPadding), 0, to);
}

// One block of each of kPackedAcross columns, which lie side by side in memory.
class Across {
 public:
  Across(const Factor& x, int64_t depth, int64_t columns)
      : depth_(round_up(depth, kIntegerPadding)) {
    const bool whole = x.column_step == 1 && columns == kPackedAcross;
    if (whole && x.dtype == DType::Float32) {
      gather(reinterpret_cast<const float*>(x.data), x.row_step, depth);
    } else if (whole && x.dtype == DType::BFloat16) {
      gather(reinterpret_cast<const BFloat16*>(x.data), x.row_step, depth);
    } else {
      if (!whole) std::fill_n(values_, depth * kPackedAcross, 0.F);
      if (x.is_quantized()) {
        unpack_rows(x, depth, columns, values_, kPackedAcross);
      } else {
        convert(x, row_major(values_, kPackedAcross), depth, columns);
      }
      gather(values_, kPackedAcross, depth);
    }
    std::fill(values_ + depth * kPackedAcross, values_ + depth_ * kPackedAcross, 0.F);
  }

  int64_t pairs() const { return depth_ / 2; }
  bool is_finite(int vector) const { return hn::AllFalse(kFloats, hn::IsNaN(scales_[vector])); }

  // The cells of one vector of columns, `step` apart.
  void write(int vector, float* to, int64_t step) const {
    const Floats inverse = hn::Div(splat(1), scales_[vector]);
    store(scales_[vector], to);
    const float* low = values_ + vector * kLanes;
#pragma GCC unroll 4
    for (int64_t pair = 0; pair < pairs(); ++pair, low += 2 * kPackedAcross) {
      store_pairs(load(low), load(low + kPackedAcross), inverse, to += step);
    }
  }

 private:
  template <class T>
  void gather(const T* row, int64_t row_step, int64_t depth) {
    constexpr int64_t kLine = 64 / sizeof(T);
    Sizes sizes[kAcrossVectors];
#pragma GCC unroll 8
    for (Sizes& each : sizes) each = Sizes::zero();
    for (int64_t k = 0; k < depth; ++k, row += row_step) {
      // Rows are far apart, so the next columns are asked for a whole pass ahead.
      for (int64_t j = kLine; j <= kPackedAcross; j += kLine) {
        __builtin_prefetch(row + kPackedAcross + j - 1, 0, 2);
      }
#pragma GCC unroll 8
      for (int v = 0; v < kAcrossVectors; ++v) {
        const Floats x = load(row + v * kLanes);
        store(x, values_ + k * kPackedAcross + v * kLanes);
        sizes[v].add(x);
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kAcrossVectors; ++v) scales_[v] = sizes[v].scale();
  }

  int64_t depth_;
  Floats scales_[kAcrossVectors];
  HWY_ALIGN float values_[kIntegerBlock * kPackedAcross];
};

// `a` is the left factor's transpose, [depth, rows].
void pack_rows_across(const Plane& a, int64_t depth, int64_t rows, float* to, int64_t row_step) {
  HWY_ALIGN float cells[kBlockCells][kLanes];
  HWY_ALIGN float spare[kLanes][kLanes];
  for (int64_t k = 0; k < depth; k += kIntegerBlock, to += kBlockCells) {
    for (int64_t i = 0; i < rows; i += kPackedAcross) {
      const Across block(from(a, k, i), std::min(kIntegerBlock, depth - k),
                         std::min(kPackedAcross, rows - i));
      for (int v = 0; v < kAcrossVectors && i + v * kLanes < rows; ++v) {
        const int64_t count = std::min(kLanes, rows - i - v * kLanes);
        float* target = to + (i + v * kLanes) * row_step;
        block.write(v, cells[0], kLanes);
        for (int64_t row = 0; row < count; ++row) target[row * row_step] = cells[0][row];
        for (int64_t cell = 1; cell <= block.pairs(); cell += kLanes) {
          const auto* square = reinterpret_cast<const std::byte*>(cells[cell]);
          if (count == kLanes) {
            transpose_rows(square, sizeof(cells[0]), kLanes, target + cell, row_step);
            continue;
          }
          transpose_rows(square, sizeof(cells[0]), kLanes, spare[0], kLanes);
          for (int64_t row = 0; row < count; ++row) {
            store(load(spare[row]), target + row * row_step + cell);
          }
        }
      }
    }
  }
}

bool pack_panels_across(const Factor& b, int64_t depth, int64_t columns, float* to) {
  const int64_t width = panel_width();
  const int64_t panel_step = integer_cells(depth) * width;
  bool finite = true;
  for (int64_t k = 0; k < depth; k += kIntegerBlock, to += kBlockCells * width) {
    for (int64_t j = 0; j < columns; j += kPackedAcross) {
      const Across block(from(b, k, j), std::min(kIntegerBlock, depth - k),
                         std::min(kPackedAcross, columns - j));
      for (int v = 0; v < kAcrossVectors; ++v) {
        const int64_t column = j + v * kLanes;
        block.write(v, to + column / width * panel_step + column % width, width);
        finite &= block.is_finite(v);
      }
    }
  }
  return finite;
}

// For a right factor whose columns are runs in memory: `b` is its transpose, [columns, depth].
bool pack_panels_along(const Factor& b, int64_t depth, int64_t columns, float* to) {
  HWY_ALIGN float rows[kLanes][integer_cells(kMostIntegerDepth)];
  const int64_t width = panel_width();
  const int64_t cells = integer_cells(depth);
  bool finite = true;
  for (int64_t j = 0; j < round_up(columns, width); j += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      if (j + lane < columns) {
        finite &= pack_row(from(b, j + lane, 0), depth, rows[lane]);
      } else {
        std::fill_n(rows[lane], cells, 0.F);
      }
    }
    transpose_rows(reinterpret_cast<const std::byte*>(rows), sizeof(rows[0]), cells,
                   to + j / width * cells * width + j % width, width);
  }
  return finite;
}

}  // namespace

void pack_left_integers(const Plane& a, int64_t rows, int64_t depth, const Plane& to) {
  auto* cells = reinterpret_cast<float*>(to.data);
  if ((a.row_step == 1 && a.column_step != 1) || depth <= kShortRun) {
    return pack_rows_across(transposed(a), depth, rows, cells, to.row_step);
  }
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t k = 0; k < depth; k += kMostIntegerDepth) {
      pack_row(from(a, i, k), std::min(kMostIntegerDepth, depth - k),
               cells + i * to.row_step + integer_cells(k));
    }
  }
}

bool pack_right_integers(const Factor& b, int64_t depth, int64_t columns, float* to) {
  if (b.row_step == 1 && (depth > kShortRun || b.is_quantized())) {
    return pack_panels_along(transposed(b), depth, columns, to);
  }
  return pack_panels_across(b, depth, columns, to);
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

void pack_integer_rows(const Plane& a, int64_t rows, int64_t depth, const Plane& to) {
  WHERRY_SIMD(pack_left_integers)(a, rows, depth, to);
}

bool pack_integer_panels(const Factor& b, int64_t depth, int64_t columns, float* to) {
  return WHERRY_SIMD(pack_right_integers)(b, depth, columns, to);
}

}  // namespace wherry::kernels
#endif
