// The parts of a product in 16-bit integers.
//
// Each block of up to 256 values along the depth is scaled so that its L2 norm is at most 46,000
// and no value passes 32,767. Rounding adds at most 8 to that norm, so by Cauchy-Schwarz no partial
// sum of two blocks' products reaches 2^31. A block is packed as a cell with its scale, and then
// cells with pairs of neighbouring values.
#pragma once

#include <array>

#include "kernels/gemm/gemm.h"
#include "kernels/gemm/tiles.h"
#include "schema/rules/matmul.h"

namespace wherry::kernels {

using rules::integer_cells;
using rules::kIntegerBlock;
using rules::kIntegerPadding;

inline constexpr int64_t kMostIntegerDepth = 4 * kIntegerBlock;  // Of what is packed at once.
inline constexpr int64_t kPackedAcross = 32;  // Rows or columns that are best packed together.

// Each row becomes integer_cells(depth) cells. A block whose squares are not finite gets a NaN
// scale.
void pack_integer_rows(const Plane& a, int64_t rows, int64_t depth, const Plane& to);

// Panels of integer_cells(depth) rows of cells, with room for whole multiples of kPackedAcross
// columns. False if the squares of some block are not finite.
bool pack_integer_panels(const Factor& b, int64_t depth, int64_t columns, float* to);

struct IntegerTerm {
  int64_t depth = 0;  // In values.
  const float* a = nullptr;
  int64_t a_step = 0;
  const float* panels = nullptr;
};

// out = the terms + start + bias, for at most kStripRows rows. `start` may be out itself.
struct IntegerStrip {
  int64_t rows;
  int64_t columns;
  std::array<IntegerTerm, 2> terms;
  float* out;
  int64_t out_step;
  const float* start = nullptr;
  int64_t start_step = 0;
  const float* bias = nullptr;
};

// False, with nothing written, if a row has a NaN scale.
bool multiply_integers(const IntegerStrip& strip);

}  // namespace wherry::kernels
