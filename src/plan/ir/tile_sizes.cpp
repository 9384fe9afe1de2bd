#include "plan/ir/tile_sizes.h"

#include <numeric>

#include "core/system/disk.h"

namespace wherry::plan {

int64_t even_tile(int64_t count, int64_t most, int64_t unit) {
  const int64_t largest = std::max(most / unit * unit, unit);
  return std::min(count, round_up(ceil_div(count, ceil_div(count, largest)), unit));
}

int64_t rows_on_disk(const Variant& variant, int64_t rows, int64_t row_elements) {
  constexpr int64_t kLargestDiskTile = 32 * kMiB;
  // An update holds four tiles at once.
  const int64_t elements =
      std::min(variant.tile_bytes / 4, kLargestDiskTile) / itemsize(DType::Float32);
  if (!variant.options.is_on("spill") || rows * row_elements <= 2 * elements) return rows;
  const int64_t wanted = std::max<int64_t>(elements / row_elements, 1);
  // Tiles that start on a page go to disk without a copy, in 16-bit floats too.
  constexpr int64_t kPageElements = kDiskAlignment / 2;
  const int64_t unit = kPageElements / std::gcd(row_elements, kPageElements);
  const int64_t even = ceil_div(rows, ceil_div(rows, wanted));
  return std::min(rows, even < unit ? even : round_up(even, unit));
}

int64_t rows_behind_gate(const Variant& variant, int64_t rows, int64_t row_bytes) {
  const int64_t unit = variant.options.thresholds.tile_rows;
  // Each tile passes over the whole weight, so very short ones are slow.
  const int64_t short_enough = std::max(rows / 4, std::clamp(rows / 2, 4 * unit, 8 * unit));
  return even_tile(rows, std::min(variant.tile_bytes / row_bytes, short_enough), unit);
}

}  // namespace wherry::plan
