#include "generated/kernels/binary_loss.h"

#include <cmath>

#include "kernels/support/parallel.h"

namespace wherry::kernels {
namespace {

template <class T>
void require_probabilities(std::string_view name, const View& x) {
  const T* end = x.as<T>() + x.numel();
  const T* bad = std::find_if(static_cast<const T*>(x.as<T>()), end,
                              [](T value) { return !(value >= 0 && value <= 1); });
  if (bad == end) return;
  fail(ErrorKind::Runtime, "all elements of {} should be between 0 and 1, but one is {}", name,
       *bad);
}

template <class T>
void losses(const Context& ctx, const View& input, const View& target, const View& out) {
  require_probabilities<T>("input", input);
  require_probabilities<T>("target", target);
  parallel_for(ctx, out.numel(), grain_for(16), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const T p = input.as<T>()[i];
      const T t = target.as<T>()[i];
      out.as<T>()[i] =
          (t - 1) * std::max<T>(std::log1p(-p), -100) - t * std::max<T>(std::log(p), -100);
    }
  });
}

}  // namespace

void binary_cross_entropy(const Context& ctx, const View& p, const View& target, const View& out) {
  (ctx.dtype == DType::Float64 ? losses<double> : losses<float>)(ctx, p, target, out);
}

}  // namespace wherry::kernels
