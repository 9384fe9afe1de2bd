// Convolution in plain loops.
#include "kernels/conv/convolution.h"
#include "kernels/conv/windows.h"

namespace wherry::kernels {
namespace {

using Result = Convolution::Result;

class Taps {
 public:
  explicit Taps(const Convolution& conv)
      : axes_(conv.stride.size()),
        kernel_(three_axes(conv.weight.shape, axes_, 1)),
        x_size_(three_axes(conv.x.shape, axes_, 1)),
        y_size_(three_axes(conv.y.shape, axes_, 1)),
        x_step_(three_axes(conv.x.strides, axes_, 0)),
        y_step_(three_axes(conv.y.strides, axes_, 0)),
        stride_(three_axes(conv.stride, axes_, 1)),
        padding_(three_axes(conv.padding, axes_, 0)),
        dilation_(three_axes(conv.dilation, axes_, 1)) {}

  // Calls meet(tap, x, y) with the offsets, each in its own plane, of every three that meet.
  template <class Meet>
  void for_each(const Meet& meet) const {
    const int64_t taps = kernel_.product();
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Dims at{tap / kernel_[2] / kernel_[1], tap / kernel_[2] % kernel_[1], tap % kernel_[2]};
      std::array<Interval, 3> inside{};
      int64_t origin = 0;
      for (int axis = 0; axis < 3; ++axis) {
        const int64_t start = at[axis] * dilation_[axis] - padding_[axis];
        inside[axis] = steps_inside(start, stride_[axis], y_size_[axis], x_size_[axis]);
        origin += start * x_step_[axis];
      }
      for (int64_t d = inside[0].begin; d < inside[0].end; ++d) {
        for (int64_t h = inside[1].begin; h < inside[1].end; ++h) {
          const int64_t x = origin + d * stride_[0] * x_step_[0] + h * stride_[1] * x_step_[1];
          const int64_t y = d * y_step_[0] + h * y_step_[1];
          for (int64_t w = inside[2].begin; w < inside[2].end; ++w) {
            meet(tap, x + w * stride_[2] * x_step_[2], y + w * y_step_[2]);
          }
        }
      }
    }
  }

 private:
  int64_t axes_;
  Dims kernel_, x_size_, y_size_, x_step_, y_step_, stride_, padding_, dilation_;
};

template <class T>
T* plane(const View& tensor, int64_t first, int64_t second) {
  return tensor.as<T>() + first * tensor.strides[0] + second * tensor.strides[1];
}

// Adds what one image, output channel and input channel of its group give to the result.
template <class T>
void accumulate(const Convolution& conv, const Taps& taps, int64_t image, int64_t output,
                int64_t input) {
  const int64_t group = output / (conv.weight.shape[0] / conv.groups);
  T* x = plane<T>(conv.x, image, group * conv.weight.shape[1] + input);
  T* y = plane<T>(conv.y, image, output);
  T* w = plane<T>(conv.weight, output, input);
  if (conv.result == Result::Y) {
    taps.for_each([&](int64_t tap, int64_t i, int64_t o) { y[o] += w[tap] * x[i]; });
  } else if (conv.result == Result::X) {
    taps.for_each([&](int64_t tap, int64_t i, int64_t o) { x[i] += w[tap] * y[o]; });
  } else {
    taps.for_each([&](int64_t tap, int64_t i, int64_t o) { w[tap] += x[i] * y[o]; });
  }
}

template <class T>
void convolve(const Context& ctx, const Convolution& conv) {
  const bool to_weight = conv.result == Result::Weight;
  const View& out = to_weight ? conv.weight : conv.result == Result::Y ? conv.y : conv.x;
  const int64_t count = out.numel();
  std::fill_n(out.as<T>(), count, T{0});
  for (int64_t i = 0; conv.bias && i < count; ++i) {
    out.as<T>()[i] = conv.bias.as<T>()[out.shape[1] == 1 ? 0 : i / out.strides[1] % out.shape[1]];
  }
  const Taps taps(conv);
  const int64_t inputs = conv.weight.shape[1];
  const int64_t outputs = conv.weight.shape[0] / conv.groups;
  const int64_t terms = to_weight ? conv.x.shape[0] : conv.result == Result::Y ? inputs : outputs;
  const int64_t work = terms * conv.y.shape.from(2).product() * conv.weight.shape.from(2).product();
  // Each plane of the result belongs to one thread.
  parallel_for(ctx, out.shape[0] * out.shape[1], grain_for(work), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t first = index / out.shape[1];
      const int64_t second = index % out.shape[1];
      for (int64_t term = 0; term < terms; ++term) {
        if (to_weight) {
          accumulate<T>(conv, taps, term, first, second);
        } else if (conv.result == Result::Y) {
          accumulate<T>(conv, taps, first, second, term);
        } else {
          accumulate<T>(conv, taps, first, second / inputs * outputs + term, second % inputs);
        }
      }
    }
  });
}

}  // namespace

void convolve_directly(const Context& ctx, const Convolution& conv) {
  (conv.x.dtype == DType::Float64 ? convolve<double> : convolve<float>)(ctx, conv);
}

}  // namespace wherry::kernels
