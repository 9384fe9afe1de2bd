// The steps of Winograd's F(4 x 4, 3 x 3). A tile of 4 x 4 results needs 6 x 6 inputs. Inputs and
// filters are each turned into 36 "points"; at each point the sum over channels is a matrix
// product; and the 36 products turn back into the tile. That is 36 multiplications for 144.
#pragma once

#include <cstdint>

namespace wherry::kernels::winograd {

inline constexpr int64_t kTile = 4;
inline constexpr int64_t kPoints = 36;
inline constexpr int64_t kBlock = 16;  // Channels that are transformed side by side.
inline constexpr int64_t kPanel = 32;  // Output channels that are multiplied side by side.
inline constexpr int64_t kPatchTiles = 64;
// Floats that hold one block of the largest patch, and the slack that transposing writes.
inline constexpr int64_t kStageSize = ((kTile + 2) * (kTile * kPatchTiles + 2) + kBlock) * kBlock;

// One block of one image's channels. One of the two steps is 1.
struct Image {
  float* data;
  int64_t height;
  int64_t width;
  int64_t channel_step;
  int64_t pixel_step;
};

// A rectangle of at most kPatchTiles tiles.
struct Patch {
  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;
};

// Channel c of tile t is at data[point * step + t * kBlock + c].
struct Points {
  float* data;
  int64_t step;
};

// The tiles' inputs start `top` and `left` pixels before their results.
void input_to_points(const Image& image, const Patch& patch, int64_t top, int64_t left,
                     Points points, float* stage);
// `bias` may be null.
void points_to_result(Points points, const float* bias, const Image& image, const Patch& patch,
                      float* stage);
// The transpose of points_to_result.
void gradient_to_points(const Image& image, const Patch& patch, Points points, float* stage);
// A block of 3 x 3 filters that lie `step` floats apart.
void filters_to_points(const float* filters, int64_t step, bool flipped, Points points);
// The transpose of filters_to_points.
void points_to_filters(Points points, float* filters, int64_t step);

// The matrices at one point. Inputs are [depth / kBlock][capacity][kBlock], results are one
// panel's two blocks in that layout, and filters are [depth][kPanel].
struct Product {
  float* inputs;
  float* filters;
  float* results;
  int64_t tiles;
  int64_t capacity;
  int64_t depth;
};

// results = inputs @ filters.
void multiply(const Product& product);
// filters = inputs.T @ results, added to them if `accumulate`.
void multiply_transposed(const Product& product, bool accumulate);

}  // namespace wherry::kernels::winograd
