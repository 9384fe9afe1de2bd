// A 1 x 1 convolution of a contiguous image is a matrix product, and needs no other layout.
#include "kernels/conv/convolution.h"
#include "kernels/gemm/gemm.h"
#include "kernels/support/parallel.h"
#include "kernels/support/scratch.h"

namespace wherry::kernels {
namespace {

using Result = Convolution::Result;

// With fewer, packing the weight again for each image costs more than oneDNN's copies do.
constexpr int64_t kLeastPixels = 128;
constexpr int64_t kMostSumsBytes = int64_t{8} << 20;

Product product_for(const Convolution& conv, int64_t image) {
  const int64_t outputs = conv.weight.shape[0];
  const int64_t inputs = conv.weight.shape[1];
  const int64_t pixels = conv.x.shape.from(2).product();
  const Plane x = from(row_major(conv.x.as<float>(), pixels), image * inputs, 0);
  const Plane y = from(row_major(conv.y.as<float>(), pixels), image * outputs, 0);
  const Plane weight = row_major(conv.weight.as<float>(), inputs);
  if (conv.result == Result::X) return {inputs, pixels, outputs, transposed(weight), y, x};
  if (conv.result == Result::Weight) {
    return {outputs, inputs, pixels, y, transposed(x), weight, weight};
  }
  Product product{outputs, pixels, inputs, weight, x, y};
  if (conv.bias) product.addend = Plane{conv.bias.data, DType::Float32, 1, 0};
  return product;
}

// Threads take whole images if there are enough, and otherwise share each product.
struct Teams {
  Teams(const Context& ctx, const Convolution& conv, Scratch& scratch) {
    const Product product = product_for(conv, 0);
    const int64_t batch = conv.x.shape[0];
    const int64_t own_sums = conv.result == Result::Weight ? conv.weight.numel() : 0;
    const bool even = batch % ctx.threads == 0 || batch >= 4 * ctx.threads;
    if (even && Scratch::bytes_of<float>(own_sums) * (ctx.threads - 1) <= kMostSumsBytes) {
      count = parts_for(ctx, batch, ceil_div(kProductGrain, product.work()));
    }
    threads = count == 1 ? ctx.threads : 1;
    work_bytes = Scratch::bytes_of<std::byte>(native_gemm_scratch(threads, product));
    work = scratch.take<std::byte>(count * work_bytes);
    sums = scratch.take<float>((count - 1) * own_sums);
  }

  int count = 1;
  int threads;
  int64_t work_bytes;
  std::byte* work;
  float* sums;  // The weight's gradient, for each team but the first.
};

}  // namespace

bool is_pointwise(const Convolution& conv) {
  const int64_t axes = conv.stride.size();
  return conv.weight.shape.from(2).product() == 1 && conv.stride == Dims::filled(axes, 1) &&
         conv.padding == Dims::filled(axes, 0) && conv.groups == 1 && conv.x.is_contiguous() &&
         conv.y.is_contiguous() && conv.x.shape.from(2).product() >= kLeastPixels;
}

int64_t pointwise_scratch(const Context& ctx, const Convolution& conv) {
  Scratch counter;
  const Teams teams(ctx, conv, counter);
  return counter.bytes();
}

void convolve_pointwise(const Context& ctx, const Convolution& conv) {
  Scratch scratch(ctx);
  const Teams teams(ctx, conv, scratch);
  const bool to_weight = conv.result == Result::Weight;
  const int64_t size = conv.weight.numel();
  float* total = conv.weight.as<float>();
  run_parts(teams.count, [&](int team) {
    float* sums = team == 0 || !to_weight ? total : teams.sums + (team - 1) * size;
    if (to_weight) std::fill_n(sums, size, 0.0F);
    const int64_t end = part_begin(conv.x.shape[0], teams.count, team + 1);
    for (int64_t image = part_begin(conv.x.shape[0], teams.count, team); image < end; ++image) {
      Product product = product_for(conv, image);
      if (to_weight) product.addend = product.out = row_major(sums, product.columns);
      native_gemm(teams.threads, product, teams.work + team * teams.work_bytes);
    }
  });
  for (int team = 1; to_weight && team < teams.count; ++team) {
    add_floats(ctx, teams.sums + (team - 1) * size, size, total);
  }
}

}  // namespace wherry::kernels
