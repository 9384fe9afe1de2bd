#include <limits>

#include "core/allocator.h"
#include "tensors.h"

namespace wherry::testing {
namespace {

TEST_CASE("tensor: a write through a view shows in its base") {
  const Tensor base = counting({2, 3});
  ops::mul_(ops::select(ops::t(base), 0, 1), 10);
  CHECK(to_values(base) == Values{0, 10, 2, 3, 40, 5});
}

TEST_CASE("tensor: a view keeps the storage alive, and the last one frees it") {
  const int64_t before = memory::allocated();
  Tensor row = ops::select(counting({100, 100}), 0, 99);
  CHECK(memory::allocated() - before >= 40000);
  CHECK(to_values(row).back() == 9999);
  row = Tensor();
  CHECK(memory::allocated() == before);
}

TEST_CASE("tensor: an in-place op reads an overlapping input as it was") {
  const Tensor x = counting({3, 3});
  ops::add_(x, ops::t(x));
  CHECK(to_values(x) == Values{0, 4, 8, 4, 8, 12, 8, 12, 16});
}

TEST_CASE("tensor: shapes broadcast and dtypes promote") {
  const Tensor sum = counting({2, 1}, DType::Int32) + counting({3}, DType::BFloat16) * 0.5;
  CHECK(sum.dtype() == DType::BFloat16);
  CHECK(to_values(sum) == Values{0, 0.5, 1, 1, 1.5, 2});
}

TEST_CASE("tensor: values go in and out in row-major order") {
  const std::vector<float> values{1, 2, 3, 4, 5, 6};
  CHECK(to_values(ops::t(from_values({2, 3}, values))) == Values{1, 4, 2, 5, 3, 6});
  CHECK(to_values(ops::zeros({0, 3})).empty());
  CHECK_THROWS_AS(from_values({7}, values), Error);
  CHECK_THROWS_AS(item(counting({2})), Error);
}

TEST_CASE("tensor: bad sizes and indices throw") {
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  const Tensor x = counting({2, 3});
  CHECK_THROWS_AS(x + counting({2}), Error);
  CHECK_THROWS_AS(ops::zeros({kHuge, 2}), Error);
  CHECK_THROWS_AS(ops::view(x, {kHuge, kHuge}), Error);
  CHECK_THROWS_AS(ops::as_strided(x, {2, 3}, {4, 1}, 0), Error);
  CHECK_THROWS_AS(ops::as_strided(x, {3}, {kHuge}, 0), Error);
  CHECK_THROWS_AS(ops::index_select(x, 0, counting({3}, DType::Int64)), Error);
  CHECK(to_values(ops::slice(x, 1, 1, kHuge, kHuge)) == Values{1, 4});
  CHECK(to_values(ops::tril(x, kHuge)) == to_values(x));
}

}  // namespace
}  // namespace wherry::testing
