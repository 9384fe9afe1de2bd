#include "kernels/pointwise/random_bits.h"

#include <algorithm>
#include <cmath>

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pointwise/random_bits.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {

// Each 32-bit word of Philox has a 64-bit lane, so one multiplication gives both halves of a
// product. The upper half of a lane holds rubbish.
using WordTag = hn::CappedTag<uint64_t, 8>;
using Words = hn::Vec<WordTag>;
inline constexpr WordTag kWords;
inline constexpr int64_t kCounters = hn::MaxLanes(kWords);
// A group is made from 8 counters: first words 0 and 1 of each, then words 2 and 3 of each.
inline constexpr int64_t kGroupCounters = kRandomGroup / 4;

HWY_INLINE Words product(Words x, uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(kWords, (hn::GetLane(x) & 0xffffffffU) * factor);
#else
  const hn::Repartition<uint32_t, WordTag> halves;
  return hn::MulEven(hn::BitCast(halves, x), hn::Set(halves, factor));
#endif
}

HWY_INLINE void store_pairs(Words low, Words high, uint32_t* out) {
  const Words pairs = hn::Or(hn::And(low, hn::Set(kWords, 0xffffffffU)), hn::ShiftLeft<32>(high));
  std::memcpy(out, &pairs, kCounters * sizeof(uint64_t));
}

// Several vectors go through the rounds together, to hide the latency of the multiplications.
template <int kVectors>
HWY_INLINE void philox(Random random, int64_t first_counter, int64_t at, uint32_t* out) {
  Words state[kVectors][4];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    state[v][0] = hn::Add(hn::Iota(kWords, 0), hn::Set(kWords, first_counter + at + v * kCounters));
    state[v][1] = hn::ShiftRight<32>(state[v][0]);
    state[v][2] = hn::Set(kWords, random.offset);
    state[v][3] = hn::Set(kWords, random.offset >> 32);
  }
  Words low_key = hn::Set(kWords, random.seed);
  Words high_key = hn::Set(kWords, random.seed >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Words first = product(state[v][0], 0xD2511F53U);
      const Words second = product(state[v][2], 0xCD9E8D57U);
      state[v][0] = hn::Xor3(hn::ShiftRight<32>(second), state[v][1], low_key);
      state[v][2] = hn::Xor3(hn::ShiftRight<32>(first), state[v][3], high_key);
      state[v][1] = second;
      state[v][3] = first;
    }
    low_key = hn::Add(low_key, hn::Set(kWords, 0x9E3779B9U));
    high_key = hn::Add(high_key, hn::Set(kWords, 0xBB67AE85U));
  }
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const auto counter = static_cast<uint64_t>(at + v * kCounters);
    uint32_t* to = out + counter / kGroupCounters * kRandomGroup + counter % kGroupCounters * 2;
    store_pairs(state[v][0], state[v][1], to);
    store_pairs(state[v][2], state[v][3], to + kRandomGroup / 2);
  }
}

void fill_groups(Random random, int64_t first, int64_t count, uint32_t* out) {
  constexpr int kTogether = HWY_TARGET == HWY_AVX3 ? 4 : 2;
  const int64_t counters = count * kGroupCounters;
  int64_t at = 0;
  for (; at + kTogether * kCounters <= counters; at += kTogether * kCounters) {
    philox<kTogether>(random, first * kGroupCounters, at, out);
  }
  for (; at < counters; at += kCounters) philox<1>(random, first * kGroupCounters, at, out);
}

void factors_from(const uint32_t* words, uint32_t threshold, float scale, int64_t count,
                  float* out) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = words[i] < threshold ? 0 : scale;
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {
namespace {

void consecutive_bits(Random random, int64_t first, int64_t count, uint32_t* out) {
  while (count > 0) {
    const int64_t skipped = first % kRandomGroup;
    int64_t taken = count / kRandomGroup * kRandomGroup;
    if (skipped == 0 && taken > 0) {
      WHERRY_SIMD(fill_groups)(random, first / kRandomGroup, taken / kRandomGroup, out);
    } else {
      std::array<uint32_t, kRandomGroup> group;
      WHERRY_SIMD(fill_groups)(random, first / kRandomGroup, 1, group.data());
      taken = std::min(count, kRandomGroup - skipped);
      std::copy_n(group.begin() + skipped, taken, out);
    }
    first += taken;
    out += taken;
    count -= taken;
  }
}

}  // namespace

void random_bits(Random random, int64_t first, int64_t count, uint32_t* out) {
  if (random.gap == 0) return consecutive_bits(random, random.first + first, count, out);
  // The top bits choose among an element's words, and are no part of its position.
  constexpr int64_t kPosition = (int64_t{1} << 60) - 1;
  for (const int64_t end = first + count; first < end;) {
    const int64_t position = first & kPosition;
    const int64_t taken = std::min(end - first, random.run - position % random.run);
    consecutive_bits(random, random.first + first + position / random.run * random.gap, taken, out);
    first += taken;
    out += taken;
  }
}

void dropout_factors(Random random, double p, int64_t first, int64_t count, float* out) {
  constexpr int64_t kBlock = 1024;
  const auto threshold = static_cast<uint32_t>(std::min(p * 0x1p32, 0x1p32 - 1));
  const float scale = p < 1 ? static_cast<float>(1 / (1 - p)) : 0;
  alignas(64) std::array<uint32_t, kBlock> words;
  for (int64_t done = 0; done < count;) {
    const int64_t taken = std::min(count - done, kBlock - (first + done) % kRandomGroup);
    random_bits(random, first + done, taken, words.data());
    WHERRY_SIMD(factors_from)(words.data(), threshold, scale, taken, out + done);
    done += taken;
  }
}

}  // namespace wherry::kernels
#endif
