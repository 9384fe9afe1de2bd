// The parts of convert() that use vector instructions.
#pragma once

#include "kernels/support/convert.h"

namespace wherry::kernels {

void convert_halves(const float* from, BFloat16* to, int64_t count);
void convert_halves(const float* from, Float16* to, int64_t count);
void convert_halves(const BFloat16* from, float* to, int64_t count);
void convert_halves(const Float16* from, float* to, int64_t count);

// Repeats a value of 1, 2, 4 or 8 bytes.
void fill_row(const void* value, int64_t size, void* to, int64_t count);

// Copies the whole squares at the top left, where `from` is dense along its columns and `to` along
// its rows. Returns the squares' side, or zero if it copied nothing.
int64_t transpose_squares(const Plane& from, const Plane& to, int64_t rows, int64_t columns);

}  // namespace wherry::kernels
