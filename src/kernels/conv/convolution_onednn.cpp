// Convolution through oneDNN, a few images at a time. oneDNN chooses its layouts, and the copies
// to and from them stay in the cache, so results keep PyTorch's strides at little cost.
#include <cstring>

#include "kernels/conv/convolution.h"
#include "kernels/support/onednn.h"
#include "kernels/support/parallel.h"
#include "kernels/support/scratch.h"
#include "schema/rules/image.h"

namespace wherry::kernels {
namespace {

using Result = Convolution::Result;
using Desc = dnnl::memory::desc;

constexpr int64_t kChunkBytesPerThread = int64_t{1} << 20;
constexpr int64_t kSmallChunkPerThread = int64_t{64} << 10;
constexpr int64_t kLargestChunk = int64_t{32} << 20;

// Enough to fill the threads' caches, and to make reading the weights again cheap. Copies with
// padded channels can be larger than the operands, so a small batch is cut in four too.
int64_t images_per_chunk(const Context& ctx, const Convolution& conv) {
  const int64_t batch = conv.x.shape[0];
  const int64_t image = (conv.x.nbytes() + conv.y.nbytes()) / batch;
  const int64_t cached = std::clamp(image * ceil_div(batch, 4), kSmallChunkPerThread * ctx.threads,
                                    kChunkBytesPerThread * ctx.threads);
  const int64_t wanted = std::max(cached, 4 * conv.weight.nbytes());
  const int64_t most = std::max<int64_t>(std::min(wanted, kLargestChunk) / image, 1);
  return ceil_div(batch, ceil_div(batch, most));
}

Desc describe_images(const View& images, int64_t count) {
  const Dims shape = images.shape.with(0, count);
  return onednn::describe(strided_layout(shape, rules::image_strides(shape, images), images.dtype));
}

Dims grouped_weight(const Convolution& conv) {
  const Dims& shape = conv.weight.shape;
  return conv.groups == 1 ? shape : Dims{conv.groups} + shape.with(0, shape[0] / conv.groups);
}

Desc describe_bias(const View& bias) {
  return bias ? onednn::describe(contiguous_layout(bias.shape, bias.dtype)) : Desc();
}

// oneDNN 2 takes an operation's arguments through a descriptor of its own.
template <class Operation, class... Arguments>
dnnl::primitive_desc_base describe_backward(const dnnl::convolution_forward::primitive_desc& hint,
                                            const dnnl::primitive_attr& attributes,
                                            const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
  return typename Operation::primitive_desc(onednn::engine(), arguments..., hint, attributes);
#else
  return typename Operation::primitive_desc(typename Operation::desc(arguments...), attributes,
                                            onednn::engine(), hint);
#endif
}

template <class... Arguments>
dnnl::convolution_forward::primitive_desc describe_forward(const dnnl::primitive_attr& attributes,
                                                           const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
  return {onednn::engine(), arguments..., attributes};
#else
  return {dnnl::convolution_forward::desc(arguments...), attributes, onednn::engine()};
#endif
}

dnnl::primitive_desc_base describe(const Convolution& conv, int64_t images,
                                   const dnnl::primitive_attr& attributes) {
  const auto any = [](const Dims& shape) {
    return Desc(onednn::dims(shape), dnnl::memory::data_type::f32, dnnl::memory::format_tag::any);
  };
  const Desc x = any(conv.x.shape.with(0, images));
  const Desc y = any(conv.y.shape.with(0, images));
  const Desc weight = any(grouped_weight(conv));
  const dnnl::memory::dims stride = onednn::dims(conv.stride);
  const dnnl::memory::dims padding = onednn::dims(conv.padding);
  dnnl::memory::dims gaps = onednn::dims(conv.dilation);
  for (auto& gap : gaps) --gap;
  const auto direct = dnnl::algorithm::convolution_direct;
  auto forward = describe_forward(attributes, dnnl::prop_kind::forward_training, direct, x, weight,
                                  describe_bias(conv.bias), y, stride, gaps, padding, padding);
  if (conv.result == Result::Y) return forward;
  if (conv.result == Result::X) {
    return describe_backward<dnnl::convolution_backward_data>(
        forward, attributes, direct, x, weight, y, stride, gaps, padding, padding);
  }
  return describe_backward<dnnl::convolution_backward_weights>(
      forward, attributes, direct, x, weight, y, stride, gaps, padding, padding);
}

// One tensor of a chunk, and its copy in oneDNN's layout if it needs one.
class Operand {
 public:
  Operand(Desc own, Desc chosen, bool is_result, bool always_copy, int threads, Scratch& scratch)
      : own_(std::move(own)), chosen_(std::move(chosen)) {
    if (own_ == chosen_ && !always_copy) return;
    reorder_ = is_result ? onednn::reorder(chosen_, own_, threads)
                         : onednn::reorder(own_, chosen_, threads);
    reorder_->generate();
    copy_ = scratch.take<std::byte>(bytes());
  }

  int64_t bytes() const { return static_cast<int64_t>(chosen_.get_size()); }
  int64_t scratch_bytes() const { return reorder_ ? reorder_->scratch_bytes() : 0; }
  std::byte* place(std::byte* data) const { return reorder_ ? copy_ : data; }
  onednn::Argument argument(int role, std::byte* place) const { return {role, chosen_, place}; }

  void read(std::byte* data, std::span<std::byte> scratch) const {
    if (!reorder_) return;
    reorder_->run({{DNNL_ARG_FROM, own_, data}, {DNNL_ARG_TO, chosen_, copy_}}, scratch);
  }
  void write(std::byte* data, std::span<std::byte> scratch) const {
    if (!reorder_) return;
    reorder_->run({{DNNL_ARG_FROM, chosen_, copy_}, {DNNL_ARG_TO, own_, data}}, scratch);
  }

 private:
  Desc own_;
  Desc chosen_;
  std::shared_ptr<onednn::Primitive> reorder_;
  std::byte* copy_ = nullptr;
};

std::shared_ptr<onednn::Primitive> primitive_for(const Context& ctx, const Convolution& conv,
                                                 int64_t images) {
  onednn::Key key("convolution");
  key.add(static_cast<int64_t>(conv.result)).add(conv.x.shape.with(0, images));
  key.add(conv.weight.shape).add(conv.bias.shape).add(conv.groups);
  key.add(conv.stride).add(conv.padding).add(conv.dilation);
  return onednn::primitive(std::move(key), ctx.threads, [&](dnnl::primitive_attr& attributes) {
    return describe(conv, images, attributes);
  });
}

// Every chunk has the same size, so one primitive does: the last may overlap the one before.
class Chunks {
 public:
  Chunks(const Context& ctx, const Convolution& conv, Scratch& scratch)
      : ctx_(ctx),
        conv_(conv),
        batch_(conv.x.shape[0]),
        images_(images_per_chunk(ctx, conv)),
        primitive_(primitive_for(ctx, conv, images_)),
        x_(describe_images(conv.x, images_),
           gives(Result::X) ? chosen().diff_src_desc(0) : chosen().src_desc(0), gives(Result::X),
           false, ctx.threads, scratch),
        y_(describe_images(conv.y, images_),
           gives(Result::Y) ? chosen().dst_desc(0) : chosen().diff_dst_desc(0), gives(Result::Y),
           gives(Result::Weight) && batch_ % images_ != 0, ctx.threads, scratch),
        weight_(onednn::describe(contiguous_layout(grouped_weight(conv), DType::Float32)),
                gives(Result::Weight) ? chosen().diff_weights_desc(0) : chosen().weights_desc(0),
                gives(Result::Weight), false, ctx.threads, scratch) {
    primitive_->generate();
    if (gives(Result::Weight) && images_ < batch_) term_ = scratch.take<std::byte>(weight_.bytes());
    work_bytes_ = std::max({primitive_->scratch_bytes(), x_.scratch_bytes(), y_.scratch_bytes(),
                            weight_.scratch_bytes()});
    work_ = scratch.take<std::byte>(work_bytes_);
  }

  void run() const {
    if (!gives(Result::Weight)) weight_.read(conv_.weight.data, work());
    for (int64_t done = 0; done < batch_; done += images_) run_chunk(done);
    if (gives(Result::Weight)) weight_.write(conv_.weight.data, work());
  }

 private:
  bool gives(Result result) const { return conv_.result == result; }
  const dnnl::primitive_desc_base& chosen() const { return primitive_->desc(); }
  std::span<std::byte> work() const { return {work_, static_cast<size_t>(work_bytes_)}; }

  void run_chunk(int64_t done) const {
    const int64_t first = std::min(done, batch_ - images_);
    std::byte* x = conv_.x.data + conv_.x.nbytes() / batch_ * first;
    std::byte* y = conv_.y.data + conv_.y.nbytes() / batch_ * first;
    std::byte* weight = weight_.place(conv_.weight.data);
    if (!gives(Result::X)) x_.read(x, work());
    if (!gives(Result::Y)) y_.read(y, work());
    if (gives(Result::Y)) {
      primitive_->run({x_.argument(DNNL_ARG_SRC, x_.place(x)),
                       weight_.argument(DNNL_ARG_WEIGHTS, weight),
                       {DNNL_ARG_BIAS, describe_bias(conv_.bias), conv_.bias.data},
                       y_.argument(DNNL_ARG_DST, y_.place(y))},
                      work());
      y_.write(y, work());
    } else if (gives(Result::X)) {
      primitive_->run(
          {x_.argument(DNNL_ARG_DIFF_SRC, x_.place(x)), weight_.argument(DNNL_ARG_WEIGHTS, weight),
           y_.argument(DNNL_ARG_DIFF_DST, y_.place(y))},
          work());
      x_.write(x, work());
    } else {
      // The overlap is in the sum already. Images are outermost in each of oneDNN's CPU layouts.
      if (done > first) std::memset(y_.place(y), 0, y_.bytes() / images_ * (done - first));
      primitive_->run({x_.argument(DNNL_ARG_SRC, x_.place(x)),
                       weight_.argument(DNNL_ARG_DIFF_WEIGHTS, done == 0 ? weight : term_),
                       y_.argument(DNNL_ARG_DIFF_DST, y_.place(y))},
                      work());
      if (done == 0) return;
      add_floats(ctx_, reinterpret_cast<float*>(term_), weight_.bytes() / itemsize(DType::Float32),
                 reinterpret_cast<float*>(weight));
    }
  }

  const Context& ctx_;
  const Convolution& conv_;
  int64_t batch_;
  int64_t images_;
  std::shared_ptr<onednn::Primitive> primitive_;
  Operand x_, y_, weight_;
  std::byte* term_ = nullptr;  // One chunk's part of the weight's gradient.
  std::byte* work_ = nullptr;
  int64_t work_bytes_ = 0;
};

}  // namespace

int64_t onednn_scratch(const Context& ctx, const Convolution& conv) {
  Scratch counter;
  const Chunks chunks(ctx, conv, counter);
  return counter.bytes();
}

void convolve_with_onednn(const Context& ctx, const Convolution& conv) {
  Scratch scratch(ctx);
  Chunks(ctx, conv, scratch).run();
}

}  // namespace wherry::kernels
