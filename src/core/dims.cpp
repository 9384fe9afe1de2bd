#include "core/dims.h"

namespace wherry {

Dims Dims::with(int64_t i, int64_t value) const {
  Dims result = *this;
  result[i] = value;
  return result;
}

Dims Dims::without(int64_t i) const {
  const int64_t at = i < 0 ? i + size_ : i;
  return first(at) + from(at + 1);
}

Dims Dims::inserted(int64_t i, int64_t value) const { return first(i) + Dims{value} + from(i); }

Dims Dims::first(int64_t stop) const {
  return {begin(), begin() + std::clamp<int64_t>(stop < 0 ? stop + size_ : stop, 0, size_)};
}

Dims Dims::from(int64_t start) const {
  return {begin() + std::clamp<int64_t>(start < 0 ? start + size_ : start, 0, size_), end()};
}

std::string to_string(const Dims& dims) {
  std::string text = "[";
  for (const int64_t value : dims) text += (text.size() > 1 ? ", " : "") + std::to_string(value);
  return text + "]";
}

int64_t wrap_dim(int64_t dim, int64_t ndim) {
  const int64_t count = std::max<int64_t>(ndim, 1);
  require_index(dim >= -count && dim < count,
                "dimension out of range: expected one in [{}, {}], got {}", -count, count - 1, dim);
  return dim < 0 ? dim + count : dim;
}

}  // namespace wherry
