// A short list of integers: a shape, strides, or an op's argument.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "core/error.h"

namespace wherry {

// The most dimensions that a tensor has. Kernels may size stack arrays by it.
inline constexpr int kMaxDims = 10;

class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(values.begin(), values.end()) {}
  Dims(const int64_t* first, const int64_t* last) {
    for (; first != last; ++first) push_back(*first);
  }
  static Dims filled(int64_t count, int64_t value) {
    Dims dims;
    for (int64_t i = 0; i < count; ++i) dims.push_back(value);
    return dims;
  }

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return begin() + size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + size_; }
  // Unchecked. A negative index counts from the end.
  int64_t& operator[](int64_t i) { return begin()[i < 0 ? i + size_ : i]; }
  int64_t operator[](int64_t i) const { return begin()[i < 0 ? i + size_ : i]; }

  void push_back(int64_t value) {
    require(size_ < kMaxDims, "a tensor has at most {} dimensions", kMaxDims);
    begin()[size_++] = value;
  }
  bool contains(int64_t value) const { return std::find(begin(), end(), value) != end(); }
  // Throws if the product overflows.
  int64_t product() const {
    int64_t result = 1;
    for (const int64_t value : *this) result = checked_product(result, value);
    return result;
  }

  // Changed copies. Negative positions count from the end, except in inserted().
  Dims with(int64_t i, int64_t value) const;
  Dims without(int64_t i) const;
  Dims inserted(int64_t i, int64_t value) const;
  Dims first(int64_t stop) const;  // Python's dims[:stop]
  Dims from(int64_t start) const;  // Python's dims[start:]

  friend Dims operator+(Dims a, const Dims& b) {
    for (const int64_t value : b) a.push_back(value);
    return a;
  }
  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  int64_t size_ = 0;
  std::array<int64_t, kMaxDims> values_{};
};

std::string to_string(const Dims& dims);

// The position that `dim` names among `ndim`, counting negatives from the end; else an IndexError.
// As in PyTorch, a zero-dimensional tensor accepts 0 and -1.
int64_t wrap_dim(int64_t dim, int64_t ndim);

}  // namespace wherry

template <>
struct fmt::formatter<wherry::Dims> : wherry::TextFormatter {};
