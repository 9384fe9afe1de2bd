#include "generated/kernels/random.h"

#include <cmath>
#include <numbers>

#include "kernels/pointwise/random_bits.h"
#include "kernels/support/convert.h"
#include "kernels/support/parallel.h"
// isa.h comes after the other ordinary headers.
#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pointwise/random.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {

// The top 31 bits, as a number in (0, 1].
HWY_INLINE Floats fraction(const uint32_t* words) {
  const auto bits = hn::ShiftRight<1>(hn::LoadU(hn::RebindToUnsigned<FloatTag>(), words));
  return hn::MulAdd(hn::ConvertTo(kFloats, hn::BitCast(kInts, bits)), splat(0x1p-31F),
                    splat(0x1p-32F));
}

// Box and Muller's transform. The sine takes each of its values once in half a turn, where its
// Taylor series is short. The words are padded to whole vectors.
void normals(const uint32_t* radii, const uint32_t* angles, float mean, float deviation,
             int64_t count, float* out) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats radius = hn::Sqrt(hn::Mul(splat(-2), vlog(fraction(radii + i))));
    const Floats angle =
        hn::Mul(hn::Sub(fraction(angles + i), splat(0.5F)), splat(std::numbers::pi_v<float>));
    const Floats sine =
        hn::Mul(angle, polynomial(hn::Mul(angle, angle), -1.F / 39916800, 1.F / 362880, -1.F / 5040,
                                  1.F / 120, -1.F / 6, 1.F));
    store(hn::MulAdd(hn::Mul(radius, sine), splat(deviation), splat(mean)), out + i, count - i);
  }
}

void multiply(const float* x, const float* factors, int64_t count, float* out) {
  constexpr int64_t kAhead = 512;
  for (int64_t i = 0; i < count; i += kLanes) {
    // The next blocks arrive while their random bits are made.
    __builtin_prefetch(x + i + kAhead);
    __builtin_prefetch(out + i + kAhead);
    store(hn::Mul(load(x + i, count - i), load(factors + i, count - i)), out + i, count - i);
  }
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {
namespace {

constexpr int64_t kBlock = 512;

template <class T>
struct alignas(64) Block : std::array<T, kBlock> {};

// Elements [first, first + count) of the output.
struct Piece {
  Random random;
  int64_t first;
  int64_t count;

  // One word for each element. An element that needs more takes them from far along the draw.
  Block<uint32_t> words(int64_t which) const {
    Block<uint32_t> block;
    random_bits(random, first + (which << 60), ceil_div(count, kRandomGroup) * kRandomGroup,
                block.data());
    return block;
  }

  Block<uint64_t> long_words(int64_t which) const {
    const Block<uint32_t> high = words(2 * which);
    const Block<uint32_t> low = words(2 * which + 1);
    Block<uint64_t> block;
    for (int64_t i = 0; i < count; ++i) block[i] = uint64_t{high[i]} << 32 | low[i];
    return block;
  }
};

// In [0, 1).
double fraction(uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

// Writes the values that make(piece, values) gives.
template <class T>
void generate(const Context& ctx, Random random, const View& out, Callback<const Piece&, T*> make) {
  const int64_t total = out.numel();
  parallel_for(ctx, ceil_div(total, kBlock), grain_for(4 * kBlock),
               [&](int64_t begin, int64_t end) {
                 Block<T> buffer;
                 for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock) {
                   const Piece piece{random, first, std::min(kBlock, total - first)};
                   T* values = write_as(out, first, buffer.data());
                   make(piece, values);
                   write_back(values, out, first, piece.count);
                 }
               });
}

// Rounds to a dtype of 32 bits or fewer.
void round_to(DType dtype, float* values, int64_t count) {
  if (dtype == DType::Float32) return;
  Block<uint16_t> narrow;
  convert(values, DType::Float32, narrow.data(), dtype, count);
  convert(narrow.data(), dtype, values, DType::Float32, count);
}

}  // namespace

// A value that rounds up to `high` becomes `low`, which keeps the interval half open.
void uniform(const Context& ctx, const View&, double low, double high, Random random,
             const View& out) {
  if (out.dtype == DType::Float64) {
    return generate<double>(ctx, random, out, [&](const Piece& piece, double* values) {
      const auto words = piece.long_words(0);
      for (int64_t i = 0; i < piece.count; ++i) {
        const double value = low + fraction(words[i]) * (high - low);
        values[i] = value < high ? value : low;
      }
    });
  }
  std::array bounds{static_cast<float>(low), static_cast<float>(high)};
  round_to(out.dtype, bounds.data(), 2);
  generate<float>(ctx, random, out, [&](const Piece& piece, float* values) {
    const auto words = piece.words(0);
    const int64_t count = piece.count;
    const float least = bounds[0];
    const float limit = bounds[1];
    const auto step = static_cast<float>((static_cast<double>(limit) - least) * 0x1p-24);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      values[i] = least + static_cast<float>(static_cast<int32_t>(words[i] >> 8)) * step;
    }
    round_to(out.dtype, values, count);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) values[i] = values[i] < limit ? values[i] : least;
  });
}

void normal(const Context& ctx, const View&, double mean, double deviation, Random random,
            const View& out) {
  if (out.dtype == DType::Float64) {
    return generate<double>(ctx, random, out, [&](const Piece& piece, double* values) {
      const auto radii = piece.long_words(0);
      const auto angles = piece.long_words(1);
      for (int64_t i = 0; i < piece.count; ++i) {
        const double radius = std::sqrt(-2 * std::log1p(-fraction(radii[i])));
        values[i] = mean + deviation * radius * std::cos(std::numbers::pi * fraction(angles[i]));
      }
    });
  }
  generate<float>(ctx, random, out, [&](const Piece& piece, float* values) {
    WHERRY_SIMD(normals)(piece.words(0).data(), piece.words(1).data(), static_cast<float>(mean),
                         static_cast<float>(deviation), piece.count, values);
  });
}

void bernoulli(const Context& ctx, const View&, double p, Random random, const View& out) {
  const auto threshold = static_cast<uint64_t>(p * 0x1p32);
  generate<uint8_t>(ctx, random, out, [&](const Piece& piece, uint8_t* values) {
    const auto words = piece.words(0);
    const int64_t count = piece.count;
    for (int64_t i = 0; i < count; ++i) values[i] = words[i] < threshold ? 1 : 0;
  });
}

void randint(const Context& ctx, const View&, Scalar low, Scalar high, Random random,
             const View& out) {
  const auto least = static_cast<uint64_t>(low.as<int64_t>());
  const uint64_t range = static_cast<uint64_t>(high.as<int64_t>()) - least;
  generate<int64_t>(ctx, random, out, [&](const Piece& piece, int64_t* values) {
    // A fraction of 128 bits times the range: 64 would favour some values of a wide range.
    const auto upper = piece.long_words(0);
    const auto lower = piece.long_words(1);
    for (int64_t i = 0; i < piece.count; ++i) {
      const __uint128_t scaled =
          __uint128_t{upper[i]} * range + (__uint128_t{lower[i]} * range >> 64);
      values[i] = static_cast<int64_t>(least + static_cast<uint64_t>(scaled >> 64));
    }
  });
}

void dropout(const Context& ctx, const View& x, double p, Random random, const View& out) {
  if (out.dtype == DType::Float64) {
    return generate<double>(ctx, random, out, [&](const Piece& piece, double* values) {
      Block<float> factors;
      dropout_factors(random, p, piece.first, piece.count, factors.data());
      for (int64_t i = 0; i < piece.count; ++i) {
        values[i] = x.as<double>()[piece.first + i] * (factors[i] == 0 ? 0 : 1 / (1 - p));
      }
    });
  }
  generate<float>(ctx, random, out, [&](const Piece& piece, float* values) {
    Block<float> factors;
    dropout_factors(random, p, piece.first, piece.count, factors.data());
    const float* inputs = read_as(x, piece.first, piece.count, values);
    WHERRY_SIMD(multiply)(inputs, factors.data(), piece.count, values);
  });
}

}  // namespace wherry::kernels
#endif
