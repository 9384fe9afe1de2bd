// Schedules Winograd's method: images are cut into patches, and a chunk of patches goes through
// all three steps before the next begins.
#include "kernels/conv/winograd.h"

#include "kernels/conv/convolution.h"
#include "kernels/support/isa.h"
#include "kernels/support/parallel.h"
#include "kernels/support/scratch.h"

namespace wherry::kernels {
namespace {

using namespace winograd;
using Result = Convolution::Result;

// Filters take four times their bytes as points.
constexpr int64_t kLargestFilters = 512 * 512;
// Up to this size every thread can afford to read all filters, and to have its own sums of their
// gradients. It then takes whole chunks, which stay in its cache. Beyond, threads share each chunk.
constexpr int64_t kSmallFilters = 128 * 128;
constexpr int64_t kMostSumsBytes = int64_t{40} << 20;

// Cuts the tiles of a batch into patches of about equal size.
class Patches {
 public:
  explicit Patches(const View& results)
      : height_(ceil_div(results.shape[2], kTile)),
        width_(ceil_div(results.shape[3], kTile)),
        across_(ceil_div(width_, kPatchTiles)),
        columns_(ceil_div(width_, across_)),
        down_(ceil_div(height_, across_ > 1 ? 1 : kPatchTiles / columns_)),
        rows_(ceil_div(height_, down_)),
        count_(results.shape[0] * down_ * across_) {}

  int64_t count() const { return count_; }
  int64_t most_tiles() const { return rows_ * columns_; }
  int64_t image(int64_t i) const { return i / across_ / down_; }
  Patch operator[](int64_t i) const {
    const int64_t row = i / across_ % down_ * rows_;
    const int64_t column = i % across_ * columns_;
    return {row, column, std::min(rows_, height_ - row), std::min(columns_, width_ - column)};
  }
  int64_t tiles_before(int64_t i) const {
    const Patch patch = (*this)[i];
    return (image(i) * height_ + patch.row) * width_ + patch.rows * patch.column;
  }

 private:
  int64_t height_, width_, across_, columns_, down_, rows_, count_;
};

Image block_of(const View& images, int64_t image, int64_t channel) {
  const int64_t channels = images.shape[1];
  const int64_t pixels = images.shape[2] * images.shape[3];
  const int64_t channel_step = images.is_contiguous() ? pixels : 1;
  return {images.as<float>() + image * channels * pixels + channel * channel_step, images.shape[2],
          images.shape[3], channel_step, images.is_contiguous() ? 1 : channels};
}

class Schedule {
 public:
  Schedule(const Context& ctx, const Convolution& conv, Scratch& scratch)
      : conv_(conv),
        flipped_(conv.result == Result::X),
        to_weight_(conv.result == Result::Weight),
        inputs_(flipped_ ? conv.y : conv.x),
        results_(flipped_ ? conv.x : conv.y),
        depth_(inputs_.shape[1]),
        width_(results_.shape[1]),
        patches_(results_),
        // An odd number of cache lines, so that the points of a tile fall in different sets.
        filter_step_(depth_ * width_ + kBlock),
        all_(ctx),
        each_(ctx) {
    const int64_t sums_bytes = Scratch::bytes_of<float>(kPoints * filter_step_) * ctx.threads;
    const bool own = depth_ * width_ <= kSmallFilters && patches_.count() >= ctx.threads &&
                     (!to_weight_ || sums_bytes <= kMostSumsBytes);
    teams_ = own ? ctx.threads : 1;
    each_.threads = own ? 1 : ctx.threads;
    chunk_ = std::min(kPatchTiles / patches_.most_tiles(), ceil_div(patches_.count(), teams_));
    capacity_ = chunk_ * patches_.most_tiles();
    point_step_ = capacity_ * std::max(depth_, width_) + kBlock;
    // A thread that takes the points in order can put each product over the inputs before it.
    input_slot_ = each_.threads == 1 && !to_weight_ ? 1 : kPoints;
    filters_ = scratch.take<float>((to_weight_ ? teams_ : 1) * kPoints * filter_step_);
    points_ = scratch.take<float>(teams_ * (input_slot_ + kPoints) * point_step_);
    stages_ = scratch.take<float>(ctx.threads * kStageSize);
  }

  void run() const {
    if (!to_weight_) transform_filters();
    run_parts(teams_, [&](int team) {
      const int64_t begin = part_begin(patches_.count(), teams_, team);
      const int64_t end = part_begin(patches_.count(), teams_, team + 1);
      for (int64_t first = begin; first < end; first += chunk_) {
        run_chunk(team, first, std::min(first + chunk_, end), first > begin);
      }
    });
    if (!to_weight_) return;
    add_teams();
    transform_filters();
  }

 private:
  // Filters at one point are [width / kPanel][depth][kPanel].
  void transform_filters() const {
    const int64_t panels = width_ / kPanel;
    parallel_for(all_, panels * depth_, grain_for(kPoints * kPanel), [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        for (int64_t lane = 0; lane < kPanel; lane += kBlock) {
          const Points points{filters_ + i * kPanel + lane, filter_step_};
          const int64_t input = i % depth_;
          const int64_t output = i / depth_ * kPanel + lane;
          const int64_t place = flipped_ ? input * width_ + output : output * depth_ + input;
          float* weights = conv_.weight.as<float>() + 9 * place;
          if (to_weight_) {
            points_to_filters(points, weights, 9 * depth_);
          } else {
            filters_to_points(weights, flipped_ ? 9 : 9 * depth_, flipped_, points);
          }
        }
      }
    });
  }

  void add_teams() const {
    for (int64_t i = kPoints; i < teams_ * kPoints; ++i) {
      add_floats(all_, filters_ + i * filter_step_, depth_ * width_,
                 filters_ + i % kPoints * filter_step_);
    }
  }

  // Calls transform(image, patch, channel, points, stage) for each block of each patch.
  template <class Transform>
  void for_each_block(int team, int64_t first, int64_t last, const View& images, float* slots,
                      const Transform& transform) const {
    const int64_t count = last - first;
    const int64_t blocks = images.shape[1] / kBlock;
    parallel_parts(each_, blocks * count, 1, [&](int part, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t i = first + task % count;
        const int64_t channel = task / count * kBlock;
        const int64_t tile = patches_.tiles_before(i) - patches_.tiles_before(first);
        transform(block_of(images, patches_.image(i), channel), patches_[i], channel,
                  Points{slots + channel * capacity_ + tile * kBlock, point_step_},
                  stages_ + (team + part) * kStageSize);
      }
    });
  }

  void run_chunk(int team, int64_t first, int64_t last, bool accumulate) const {
    float* results = points_ + team * (input_slot_ + kPoints) * point_step_;
    float* inputs = results + input_slot_ * point_step_;
    const int64_t top = flipped_ ? 2 - conv_.padding[0] : conv_.padding[0];
    const int64_t left = flipped_ ? 2 - conv_.padding[1] : conv_.padding[1];
    for_each_block(team, first, last, inputs_, inputs,
                   [&](const Image& image, const Patch& patch, int64_t, Points to, float* stage) {
                     input_to_points(image, patch, top, left, to, stage);
                   });
    const auto transform_results = [&](const Image& image, const Patch& patch, int64_t channel,
                                       Points points, float* stage) {
      if (to_weight_) return gradient_to_points(image, patch, points, stage);
      const float* bias = conv_.bias ? conv_.bias.as<float>() + channel : nullptr;
      points_to_result(points, bias, image, patch, stage);
    };
    if (to_weight_) for_each_block(team, first, last, results_, results, transform_results);

    float* filters = filters_ + (to_weight_ ? team : 0) * kPoints * filter_step_;
    const int64_t tiles = patches_.tiles_before(last) - patches_.tiles_before(first);
    const int64_t panels = width_ / kPanel;
    parallel_for(each_, kPoints * panels, 1, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t point = task / panels;
        const int64_t channel = task % panels * kPanel;
        const Product product{.inputs = inputs + point * point_step_,
                              .filters = filters + point * filter_step_ + channel * depth_,
                              .results = results + point * point_step_ + channel * capacity_,
                              .tiles = tiles,
                              .capacity = capacity_,
                              .depth = depth_};
        to_weight_ ? multiply_transposed(product, accumulate) : multiply(product);
      }
    });
    if (!to_weight_) for_each_block(team, first, last, results_, results, transform_results);
  }

  const Convolution& conv_;
  bool flipped_;  // The input's gradient is a convolution with the filters turned around.
  bool to_weight_;
  const View& inputs_;
  const View& results_;
  int64_t depth_;
  int64_t width_;
  Patches patches_;
  int64_t filter_step_;
  Context all_;
  Context each_;  // The threads of one team.
  int teams_;
  int64_t chunk_;     // In patches.
  int64_t capacity_;  // In tiles.
  int64_t point_step_;
  int64_t input_slot_;
  float* filters_;
  float* points_;
  float* stages_;
};

}  // namespace

bool winograd_pays(const Convolution& conv) {
  const Dims& weight = conv.weight.shape;
  const Dims ones{1, 1};
  if (weight.from(2) != Dims{3, 3} || conv.stride != ones || conv.dilation != ones ||
      conv.groups != 1 || weight[0] % kPanel != 0 || weight[1] % kPanel != 0 ||
      weight[0] * weight[1] > kLargestFilters || isa() == Isa::Portable) {
    return false;
  }
  // In multiplications for a pair of channels. Transforming the filters costs as much as about 48
  // tiles, and transforming the images adds about half.
  const Dims& y = conv.y.shape;
  const int64_t tiles = y[0] * ceil_div(y[2], kTile) * ceil_div(y[3], kTile);
  return kPoints * (tiles + 48) * 3 / 2 < 9 * y[0] * y[2] * y[3];
}

int64_t winograd_scratch(const Context& ctx, const Convolution& conv) {
  Scratch counter;
  const Schedule schedule(ctx, conv, counter);
  return counter.bytes();
}

void convolve_with_winograd(const Context& ctx, const Convolution& conv) {
  Scratch scratch(ctx);
  Schedule(ctx, conv, scratch).run();
}

}  // namespace wherry::kernels
