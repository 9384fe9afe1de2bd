// The transforms of Winograd's method, with a channel in each lane. Contiguous images are
// transposed on the way, through a stage that stays in the cache.
#include <algorithm>

#include "kernels/conv/winograd.h"
#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "kernels/conv/winograd_math-inl.h"
#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

using namespace winograd;

HWY_INLINE void transpose([[maybe_unused]] Floats (&rows)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int64_t round = 1; round < kLanes; round *= 2) {
    Floats next[kLanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(kFloats, rows[2 * i + 1], rows[2 * i]);
      next[i + kLanes / 2] = hn::ConcatOdd(kFloats, rows[2 * i + 1], rows[2 * i]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
#endif
}

// [kBlock][count], whose rows are `step` apart, becomes [count][kBlock], or the reverse. The
// stage has room for a whole vector more.
template <bool ToStage>
HWY_INLINE void exchange_square(float* planes, int64_t step, int64_t count, float* stage) {
  Floats rows[kLanes];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kLanes; ++i) {
    rows[i] = ToStage ? load(planes + i * step, count) : load(stage + i * kBlock);
  }
  transpose(rows);
#pragma GCC unroll 16
  for (int64_t i = 0; i < kLanes; ++i) {
    ToStage ? store(rows[i], stage + i * kBlock) : store(rows[i], planes + i * step, count);
  }
}

template <bool ToStage>
HWY_NOINLINE void exchange(float* planes, int64_t step, int64_t count, float* stage) {
  for (int64_t lane = 0; lane < kBlock; lane += kLanes, planes += kLanes * step) {
    if (count < kLanes) {
      exchange_square<ToStage>(planes, step, count, stage + lane);
      continue;
    }
    for (int64_t done = 0; done < count; done += kLanes) {
      const int64_t i = std::min(done, count - kLanes);
      exchange_square<ToStage>(planes + i, step, kLanes, stage + i * kBlock + lane);
    }
  }
}

// The part of an image that a patch touches, with its channels side by side.
class Pixels {
 public:
  Pixels(const Image& image, const Patch& patch, int64_t top, int64_t left, int64_t extra,
         float* stage)
      : image_(image), staged_(image.pixel_step == 1) {
    top_ = std::clamp<int64_t>(patch.row * kTile - top, 0, image.height);
    left_ = std::clamp<int64_t>(patch.column * kTile - left, 0, image.width);
    rows_ = std::clamp((patch.row + patch.rows) * kTile + extra - top, top_, image.height) - top_;
    columns_ =
        std::clamp((patch.column + patch.columns) * kTile + extra - left, left_, image.width) -
        left_;
    corner_ = image.data + (top_ * image.width + left_) * image.pixel_step;
    data_ = staged_ ? stage : corner_;
    column_step_ = staged_ ? kBlock : image.pixel_step;
    row_step_ = column_step_ * (staged_ ? columns_ : image.width);
  }

  template <bool ToStage>
  void exchange_stage() const {
    if (!staged_ || columns_ == 0) return;
    const int64_t joined = columns_ == image_.width ? rows_ : 1;
    for (int64_t row = 0; row < rows_; row += joined) {
      exchange<ToStage>(corner_ + row * image_.width, image_.channel_step, joined * columns_,
                        data_ + row * row_step_);
    }
  }

  HWY_INLINE bool holds(int64_t row, int64_t column) const {
    return static_cast<uint64_t>(row - top_) < static_cast<uint64_t>(rows_) &&
           static_cast<uint64_t>(column - left_) < static_cast<uint64_t>(columns_);
  }
  HWY_INLINE float* at(int64_t row, int64_t column) const {
    return data_ + (row - top_) * row_step_ + (column - left_) * column_step_;
  }

 private:
  Image image_;
  bool staged_;
  int64_t top_, left_, rows_, columns_, row_step_, column_step_;
  float* corner_;
  float* data_;
};

template <class Transform>
HWY_INLINE void image_to_points(const Image& image, const Patch& patch, int64_t top, int64_t left,
                                Points points, float* stage) {
  const Pixels pixels(image, patch, top, left, Transform::kFrom - kTile, stage);
  pixels.exchange_stage<true>();
  for (int64_t row = patch.row; row < patch.row + patch.rows; ++row) {
    for (int64_t column = patch.column; column < patch.column + patch.columns; ++column) {
      const int64_t y = row * kTile - top;
      const int64_t x = column * kTile - left;
      for (int64_t lane = 0; lane < kBlock; lane += kLanes, points.data += kLanes) {
        transform_tile<Transform>(
            [&](int i, int j) HWY_ATTR {
              return pixels.holds(y + i, x + j) ? load(pixels.at(y + i, x + j) + lane) : splat(0);
            },
            PointWriter{points});
      }
    }
  }
}

void transform_input(const Image& image, const Patch& patch, int64_t top, int64_t left,
                     Points points, float* stage) {
  image_to_points<InputTransform>(image, patch, top, left, points, stage);
}

void transform_gradient(const Image& image, const Patch& patch, Points points, float* stage) {
  image_to_points<GradientTransform>(image, patch, 0, 0, points, stage);
}

void transform_result(Points points, const float* bias, const Image& image, const Patch& patch,
                      float* stage) {
  const Pixels pixels(image, patch, 0, 0, 0, stage);
  for (int64_t y = patch.row * kTile; y < (patch.row + patch.rows) * kTile; y += kTile) {
    for (int64_t x = patch.column * kTile; x < (patch.column + patch.columns) * kTile; x += kTile) {
      for (int64_t lane = 0; lane < kBlock; lane += kLanes, points.data += kLanes) {
        const Floats shift = bias != nullptr ? load(bias + lane) : splat(0);
        transform_tile<ResultTransform>(PointReader{points}, [&](int i, int j, Floats v) HWY_ATTR {
          if (pixels.holds(y + i, x + j)) store(hn::Add(v, shift), pixels.at(y + i, x + j) + lane);
        });
      }
    }
  }
  pixels.exchange_stage<false>();
}

void transform_filters(const float* filters, int64_t step, bool flipped, Points points) {
  HWY_ALIGN float stage[kBlock * kBlock];
  exchange<true>(const_cast<float*>(filters), step, 9, stage);
  for (int64_t lane = 0; lane < kBlock; lane += kLanes, points.data += kLanes) {
    transform_tile<FilterTransform>(
        [&](int i, int j) HWY_ATTR {
          return load(stage + (flipped ? 8 - 3 * i - j : 3 * i + j) * kBlock + lane);
        },
        PointWriter{points});
  }
}

void transform_filter_gradient(Points points, float* filters, int64_t step) {
  HWY_ALIGN float stage[kBlock * kBlock] = {};
  for (int64_t lane = 0; lane < kBlock; lane += kLanes, points.data += kLanes) {
    transform_tile<FilterGradientTransform>(
        PointReader{points},
        [&](int i, int j, Floats v) HWY_ATTR { store(v, stage + (3 * i + j) * kBlock + lane); });
  }
  exchange<false>(filters, step, 9, stage);
}

}  // namespace
}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels::winograd {

void input_to_points(const Image& image, const Patch& patch, int64_t top, int64_t left,
                     Points points, float* stage) {
  WHERRY_SIMD(transform_input)(image, patch, top, left, points, stage);
}

void points_to_result(Points points, const float* bias, const Image& image, const Patch& patch,
                      float* stage) {
  WHERRY_SIMD(transform_result)(points, bias, image, patch, stage);
}

void gradient_to_points(const Image& image, const Patch& patch, Points points, float* stage) {
  WHERRY_SIMD(transform_gradient)(image, patch, points, stage);
}

void filters_to_points(const float* filters, int64_t step, bool flipped, Points points) {
  WHERRY_SIMD(transform_filters)(filters, step, flipped, points);
}

void points_to_filters(Points points, float* filters, int64_t step) {
  WHERRY_SIMD(transform_filter_gradient)(points, filters, step);
}

}  // namespace wherry::kernels::winograd
#endif
