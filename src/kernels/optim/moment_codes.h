// Adam's moments in a byte an element.
//
// A block shares a scale: the greatest magnitude of the average, or of the root of the square. A
// code is the fourth root of a magnitude's ratio to the scale, so small ones keep their precision.
// The average spends its top bit on the sign. Rounding is dithered, since a step often changes a
// moment by less than the gap between codes, and rounding to nearest would undo that every time.
#pragma once

#include <array>
#include <cstdint>

#include "schema/rules/optimizer.h"

namespace wherry::kernels {

struct CodedMoment {
  std::array<uint8_t, rules::kQuantizedBlock> codes{};
  float scale = 0;
};

struct BlockMoments {
  std::array<float, rules::kQuantizedBlock> average;
  std::array<float, rules::kQuantizedBlock> square;
};

void decode_moments(const CodedMoment& average, const CodedMoment& square, BlockMoments& moments);

// The dither depends on the step and the place in the block alone, so the result does not change
// with how blocks are shared among threads or ranks. It overwrites `moments`.
void encode_moments(BlockMoments& moments, uint32_t step, CodedMoment& average,
                    CodedMoment& square);

}  // namespace wherry::kernels
