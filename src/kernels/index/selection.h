// Moves elements between a dense tensor and the places in a source that indices pick.
#pragma once

#include <optional>

#include "core/kernel_context.h"

namespace wherry::kernels {

// x's stride along `dim` of a shape that it broadcasts to, with its last dimension at `end` - 1.
inline int64_t aligned_stride(const Layout& x, int64_t dim, int64_t end) {
  const int64_t own = dim - (end - x.ndim());
  return own < 0 || own >= x.ndim() || x.shape[own] == 1 ? 0 : x.strides[own];
}

// How a value that is written meets the one in its place.
enum class Meeting : uint8_t { Replace, Add, Multiply, Max, Min };

// Position p of the dense tensor stands for this element of the source: the sum of p * steps, plus
// each index's value at p times the stride of the dimension that it applies to.
class Selection {
 public:
  // `steps` has an entry for each dimension of the dense tensor.
  Selection(const View& source, const View& dense, const Dims& steps)
      : source_(source), dense_(dense), steps_(steps) {}

  // Adds an index into the source's `dim`, whose dimensions end before the dense tensor's `end` and
  // broadcast to them. Throws if a value is out of range. With `wraps`, negatives count from the
  // end.
  void add_index(const View& index, int64_t dim, int64_t end, ErrorKind error, bool wraps = false);

  // Fills the dense tensor, which may have another dtype.
  void read(const Context& ctx) const;

  // Sets the source to `before`, and then writes the dense tensor times `scale` to it, in order.
  // Positions where the first index is `skipped` are left out.
  void write(const Context& ctx, const View& before, Meeting meeting, Scalar scale = 1,
             std::optional<int64_t> skipped = {}) const;

 private:
  struct Index {
    const View* values = nullptr;
    int64_t end = 0;
    int64_t size = 0;
    int64_t stride = 0;
  };
  struct Mover;

  const View& source_;
  const View& dense_;
  Dims steps_;
  std::array<Index, kMaxDims> indices_;
  size_t count_ = 0;
};

}  // namespace wherry::kernels
