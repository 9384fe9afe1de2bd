// A tensor's metadata, and the questions that can be answered from it alone.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "core/dims.h"
#include "core/dtype.h"

namespace wherry {

// Bytes [begin, end) of a storage.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool meets(const ByteRange& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

struct Layout {
  Dims shape;
  Dims strides;        // In elements; never negative.
  int64_t offset = 0;  // In elements, from the start of the storage.
  DType dtype = DType::Float32;
  bool present = false;    // False for an optional tensor that was not given.
  bool is_number = false;  // A Python number: it takes part in promotion by its category alone.

  explicit operator bool() const { return present; }
  int64_t ndim() const { return shape.size(); }
  int64_t size(int64_t dim) const;  // Checked; a negative dim counts from the end.
  int64_t numel() const {
    int64_t count = 1;
    for (const int64_t extent : shape) count *= extent;
    return count;
  }
  int64_t nbytes() const { return numel() * itemsize(dtype); }
  // From the first element to the end of the last, gaps included.
  ByteRange extent() const;
  bool is_contiguous() const;
  // Contiguous under some order of the dimensions.
  bool is_dense() const;
  // Whether two indices may name one element, as after expand() or unfold().
  bool may_repeat_elements() const;

  friend bool operator==(const Layout&, const Layout&) = default;
};

// A layout with its bytes, as a kernel sees it.
struct View : Layout {
  std::byte* data = nullptr;  // The first element: `offset` is applied already.

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
};

Dims contiguous_strides(const Dims& shape);
// Dense strides that keep the dimensions in the order that `strides` gives them.
Dims dense_strides_like(const Dims& shape, const Dims& strides);

// These reject negative sizes, and sizes whose bytes overflow.
Layout contiguous_layout(const Dims& shape, DType dtype);
Layout strided_layout(const Dims& shape, const Dims& strides, DType dtype, int64_t offset = 0);

// The strides under which `layout`'s elements have `shape`, if there are any.
std::optional<Dims> view_strides(const Layout& layout, const Dims& shape);

// For two layouts of one storage: whether equal indices always name the same bytes.
bool same_elements(const Layout& a, const Layout& b);

std::string to_string(const Layout& layout);  // float32[8, 512]

}  // namespace wherry

template <>
struct fmt::formatter<wherry::Layout> : wherry::TextFormatter {};
template <>
struct fmt::formatter<wherry::View> : wherry::TextFormatter {};
