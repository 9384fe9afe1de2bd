#include "core/overlap.h"

#include <map>
#include <numeric>
#include <vector>

namespace wherry {
namespace {

constexpr int64_t kMostSteps = 1 << 20;

struct Term {
  int64_t stride;
  int64_t most;     // The stride may be taken 0 to `most` times.
  int64_t reach;    // Of this term and the smaller ones together.
  int64_t divisor;  // Of all their strides.
};

// Whether the first `count` terms can add up to `target`.
bool reachable(const std::vector<Term>& terms, size_t count, int64_t target, int64_t& steps) {
  if (count == 0) return target == 0;
  const Term& term = terms[count - 1];
  if (target > term.reach || target % term.divisor != 0) return false;
  const int64_t below = term.reach - term.stride * term.most;
  for (int64_t times = std::min(term.most, target / term.stride);
       times >= 0 && target - times * term.stride <= below; --times) {
    if (++steps > kMostSteps) return true;
    if (reachable(terms, count - 1, target - times * term.stride, steps)) return true;
  }
  return false;
}

}  // namespace

bool share_bytes(const Layout& a, const Layout& b) {
  if (!a.extent().meets(b.extent())) return false;
  // Counting up from a's first byte and down from b's last, the two meet if some multiples of
  // their strides add up to the distance between those bytes.
  std::map<int64_t, int64_t> most_by_stride;
  for (const Layout* layout : {&a, &b}) {
    const int64_t size = itemsize(layout->dtype);
    most_by_stride[1] += size - 1;
    for (int64_t dim = 0; dim < layout->ndim(); ++dim) {
      most_by_stride[layout->strides[dim] * size] += layout->shape[dim] - 1;
    }
  }
  std::vector<Term> terms;
  int64_t reach = 0;
  int64_t divisor = 0;
  for (const auto& [stride, most] : most_by_stride) {
    if (stride == 0 || most == 0) continue;
    reach += stride * most;
    divisor = std::gcd(divisor, stride);
    terms.push_back({stride, most, reach, divisor});
  }
  int64_t steps = 0;
  return reachable(terms, terms.size(), b.extent().end - 1 - a.extent().begin, steps);
}

}  // namespace wherry
