// Takes the kernels through odd sizes and several threads, for the sanitizers to watch. The float32
// results must be near those of the float64 paths. tests/ops compares both with PyTorch.
#include <functional>
#include <limits>

#include "core/threads.h"
#include "tensors.h"

namespace wherry::testing {
namespace {

using Inputs = std::vector<Tensor>;

void check_against_float64(const std::vector<Dims>& shapes,
                           const std::function<Tensor(const Inputs&)>& function) {
  Inputs values;
  for (const Dims& shape : shapes) values.push_back(noise(shape));
  const auto results = [&](DType dtype, int threads) {
    const int before = num_threads();
    set_num_threads(threads);
    Inputs inputs;
    for (const Tensor& value : values) inputs.push_back(leaf(ops::cast(value, dtype)));
    Inputs found{function(inputs)};
    autograd::backward(total(ops::sin(found[0])));
    for (const Tensor& input : inputs) found.push_back(autograd::grad_of(input));
    set_num_threads(before);
    return found;
  };
  const Inputs exact = results(DType::Float64, 1);
  for (const int threads : {1, 3}) {
    const Inputs found = results(DType::Float32, threads);
    for (size_t i = 0; i < exact.size(); ++i) CHECK(relative_error(found[i], exact[i]) < 1e-3);
  }
}

TEST_CASE("kernels: elementwise ops on transposed and broadcast tensors") {
  check_against_float64({{131, 521}, {521, 131}, {521}}, [](const Inputs& x) {
    const Tensor mixed = ops::swiglu(x[0], ops::t(x[1])) * x[2];
    return ops::add_n({ops::gelu(mixed), ops::flip(x[0], {0, 1}), ops::triu(ops::t(x[1]), 3)});
  });
}

TEST_CASE("kernels: linear, norms and dropout") {
  check_against_float64({{3, 67, 37}, {259, 37}, {259}}, [](const Inputs& x) {
    const Tensor hidden = ops::layer_norm(ops::linear(x[0], x[1], x[2]), x[2], x[2], 1e-5)[0];
    return ops::dropout(ops::rms_norm(hidden, {}, 1e-5)[0], 0.2, Random{1, 2});
  });
}

TEST_CASE("kernels: attention") {
  check_against_float64({{2, 4, 71, 19}, {2, 2, 71, 19}, {2, 2, 71, 35}}, [](const Inputs& x) {
    return ops::attention(x[0], x[1], x[2], {}, 0.2, true, 0, 0.1, Random{1, 2})[0];
  });
}

TEST_CASE("kernels: embedding and cross-entropy") {
  const Tensor ids = ops::randint(ops::zeros({101}, DType::Int64), 0, 1021, Random{1, 2});
  check_against_float64({{1021, 7}}, [&](const Inputs& x) {
    const Tensor logits = ops::linear(ops::embedding(x[0], ids, x[0].dtype()), x[0]);
    return ops::cross_entropy(logits, ops::flip(ids, {0}), {}, 0, -100, 0.1)[0];
  });
}

TEST_CASE("kernels: reductions, scans and sorting") {
  check_against_float64({{131, 521}}, [](const Inputs& x) {
    const Tensor shares = ops::cumsum(ops::softmax(ops::sort(x[0], 1)[0], 0), 0);
    return ops::mean(shares, {1}) + ops::var(x[0], {1}) + ops::amax(x[0], {0, 1});
  });
}

TEST_CASE("kernels: every conversion, dense and transposed") {
  for (int from = 1; from < kDTypeCount; ++from) {
    for (int to = 1; to < kDTypeCount; ++to) {
      const Tensor x = counting({11, 19}, static_cast<DType>(from));
      const Tensor target = ops::zeros({19, 11}, static_cast<DType>(to));
      CHECK(to_values(ops::cast(x, target.dtype())) == to_values(x));
      CHECK(to_values(ops::t(ops::copy_(target, ops::t(x)))) == to_values(x));
    }
  }
}

TEST_CASE("kernels: integer overflow wraps") {
  constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
  const Tensor least = ops::full({3}, kLeast, DType::Int64);
  const Tensor nan = ops::full({3}, std::numeric_limits<double>::quiet_NaN(), DType::Float32);
  for (const Tensor& same : {-least, ops::abs(least), least * 3, ops::div_floor(least, -1),
                             ops::cast(nan, DType::Int64)}) {
    CHECK(item(ops::all(ops::eq(same, least), {0})) == 1);
  }
}

}  // namespace
}  // namespace wherry::testing
