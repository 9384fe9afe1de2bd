// The op tests' kind of check where there is no PyTorch: under the sanitizers, and on Arm. Vector
// code in float32 must agree with the scalar code in float64, which tests/ops holds to PyTorch.
#include <limits>
#include <string>

#include "autograd/apply.h"
#include "core/precision.h"
#include "tensors.h"

namespace wherry::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

bool agree(double found, double exact) {
  if (std::isnan(exact) || std::isnan(found)) return std::isnan(exact) && std::isnan(found);
  const auto rounded = static_cast<double>(static_cast<float>(exact));
  return found == rounded || std::abs(found - exact) <= 1e-5 + 1e-4 * std::abs(exact);
}

void check_agreement(const Tensor& found, const Tensor& exact) {
  const Values ours = to_values(found);
  const Values theirs = to_values(exact);
  REQUIRE(ours.size() == theirs.size());
  const auto [at, other] = std::ranges::mismatch(ours, theirs, agree);
  CHECK_MESSAGE(at == ours.end(), "element ", at - ours.begin(), " is ", *at, ", not ", *other);
}

// Every pair of awkward values meets when one operand has period 1 and the other the list's length.
Tensor awkward(size_t period) {
  const std::vector<float> list{0,  -0.0F, 0.3F, -0.7F,     1,          -1,  2.5F,
                                -4, 17,    -60,  kInfinity, -kInfinity, kNan};
  std::vector<float> values(list.size() * list.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = list[i / period % list.size()];
  return from_values({static_cast<int64_t>(values.size())}, values);
}

Tensor apply_to_awkward(const Schema& op, DType dtype) {
  Call call{.op = &op};
  for (const Argument& argument : op.arguments) {
    if (argument.is_tensor()) {
      call.inputs.push_back(ops::cast(awkward(call.inputs.empty() ? 1 : 13), dtype));
    } else {
      call.attrs.push_back(*argument.fallback);
    }
  }
  return autograd::apply(std::move(call))[0];
}

TEST_CASE("ops: elementwise ops on zeros, infinities and NaN") {
  int tried = 0;
  for (const Schema* op : all_schemas()) {
    const bool is_plain = std::ranges::all_of(op->arguments, [](const Argument& argument) {
      return argument.type == ArgType::Tensor || (!argument.is_tensor() && argument.fallback);
    });
    if (!op->elementwise || !is_plain || op->outputs.size() != 1 || op->tensors.size() > 2)
      continue;
    Tensor exact;
    try {
      exact = apply_to_awkward(*op, DType::Float64);
    } catch (const Error&) {
      continue;  // It takes no floats.
    }
    INFO(std::string(op->name));
    check_agreement(apply_to_awkward(*op, DType::Float32), exact);
    ++tried;
  }
  CHECK(tried > 60);
}

TEST_CASE("ops: a NaN reaches the result of a reduction") {
  for (const int64_t place : {0, 5, 66}) {
    std::vector<float> values(67, 0.5F);
    values[static_cast<size_t>(place)] = kNan;
    const Tensor x = from_values({67}, values);
    for (const Tensor& result : {ops::amax(x, {0}), ops::amin(x, {0}), ops::sum(x, {0}),
                                 total(ops::softmax(x, 0)), total(ops::log_softmax(x, 0))}) {
      CHECK(std::isnan(item(result)));
    }
  }
}

TEST_CASE("ops: convolutions by each method") {
  for (const auto& [size, stride] : {std::pair<int64_t, int64_t>{1, 1}, {3, 1}, {5, 2}}) {
    const Tensor image = noise({2, 32, 18, 18});
    const Tensor weight = noise({32, 32, size, size});
    const auto convolve = [&, stride = stride, pad = size / 2](DType dtype) {
      return ops::convolution(ops::cast(image, dtype), ops::cast(weight, dtype), {},
                              {stride, stride}, {pad, pad}, {1, 1}, 1);
    };
    CHECK(relative_error(convolve(DType::Float32), convolve(DType::Float64)) < 1e-4);
  }
}

TEST_CASE("ops: products in float32 and in 16-bit integers") {
  const auto product = [](const Tensor& a, const Tensor& b, Precision precision) {
    matmul_precision = precision;
    Tensor result = ops::matmul(a, b);
    matmul_precision = Precision::Highest;
    return result;
  };
  // Equal values give the largest sums that a block of integers can have.
  for (const bool is_flat : {false, true}) {
    const Tensor a = is_flat ? ops::full({197, 601}, 3, DType::Float32) : noise({197, 601});
    const Tensor b = is_flat ? ops::full({601, 211}, -7, DType::Float32) : noise({601, 211});
    const Tensor exact = ops::matmul(ops::cast(a, DType::Float64), ops::cast(b, DType::Float64));
    CHECK(relative_error(product(a, b, Precision::Highest), exact) < 1e-6);
    CHECK(relative_error(product(a, b, Precision::High), exact) < 1e-3);
    CHECK(relative_error(product(ops::t(b), ops::t(a), Precision::High), ops::t(exact)) < 1e-3);
  }
}

}  // namespace
}  // namespace wherry::testing
