#include "kernels/index/selection.h"

#include "kernels/pointwise/elementwise.h"
#include "kernels/support/block_math.h"
#include "kernels/support/combine.h"

namespace wherry::kernels {
namespace {

// The steps of the source, of the dense tensor, and of each index.
using Loops = Grid<2 + kMaxDims>;

int64_t index_at(const View& index, int64_t offset) {
  return index.dtype == DType::Int64 ? index.as<int64_t>()[offset] : index.as<int32_t>()[offset];
}

// Element i of the source's side is i * step, plus picks[i] if there are picks.
struct Run {
  Lane source;
  const int64_t* picks;
  Lane dense;
  int64_t n;
  Scalar scale;

  int64_t place(int64_t i) const { return i * source.step + (picks == nullptr ? 0 : picks[i]); }
};

using Move = void (*)(const Run&);

template <class T>
void read_run(const Run& run) {
  const Run r = run;
  if (r.picks == nullptr) {
    return convert(r.source.data, r.source.dtype, r.source.step, r.dense.data, r.dense.dtype,
                   r.dense.step, r.n);
  }
  const T* from = reinterpret_cast<const T*>(r.source.data);
  if (r.source.dtype == r.dense.dtype) {
    T* to = reinterpret_cast<T*>(r.dense.data);
    for (int64_t i = 0; i < r.n; ++i) to[i * r.dense.step] = from[r.place(i)];
    return;
  }
  for (int64_t i = 0; i < r.n; ++i) {
    convert(from + r.place(i), r.source.dtype, r.dense.at(i), r.dense.dtype, 1);
  }
}

template <class T, Meeting How>
void write_run(const Run& run) {
  const Run r = run;
  T* to = reinterpret_cast<T*>(r.source.data);
  const T* from = reinterpret_cast<const T*>(r.dense.data);
  const T scale = r.scale.as<T>();
  if constexpr (How == Meeting::Add && std::is_floating_point_v<T>) {
    if (r.picks == nullptr && r.source.step == 1 && r.dense.step == 1) {
      return block_math<T>().add(to, from, scale, to, r.n);
    }
  }
  for (int64_t i = 0; i < r.n; ++i) {
    T& old = to[r.place(i)];
    const T value = from[i * r.dense.step];
    if constexpr (How == Meeting::Replace) old = value;
    if constexpr (How == Meeting::Add) old = combine::plus(old, combine::times(value, scale));
    if constexpr (How == Meeting::Multiply) old = combine::times(old, value);
    if constexpr (How == Meeting::Max) old = combine::greater(old, value);
    if constexpr (How == Meeting::Min) old = combine::lesser(old, value);
  }
}

Move writer(DType dtype, Meeting meeting) {
  return with_type(dtype, [&]<class T>(std::type_identity<T>) {
    using enum Meeting;
    constexpr std::array<Move, 5> kWriters{write_run<T, Replace>, write_run<T, Add>,
                                           write_run<T, Multiply>, write_run<T, Max>,
                                           write_run<T, Min>};
    return kWriters[static_cast<size_t>(meeting)];
  });
}

}  // namespace

struct Selection::Mover {
  const Selection& of;
  Move move;
  Scalar scale = 1;
  std::optional<int64_t> skipped;

  Loops loops() const {
    const Dims& shape = of.dense_.shape;
    Loops grid;
    for (int64_t dim = 0; dim < shape.size(); ++dim) {
      Loops::Offsets steps{of.steps_[dim], of.dense_.strides[dim]};
      for (size_t k = 0; k < of.count_; ++k) {
        steps[2 + k] = aligned_stride(*of.indices_[k].values, dim, of.indices_[k].end);
      }
      grid.add(shape[dim], steps);
    }
    return grid;
  }

  void run(const Loops& grid, const Loops::Offsets& base, int64_t begin, int64_t end) const {
    const Loops::Offsets& steps = grid.inner().steps;
    const bool varies = std::any_of(steps.begin() + 2, steps.end(), [](int64_t s) { return s; });
    const int64_t longest = !varies ? end : skipped ? 1 : kLaneBlock;
    LaneBuffer<int64_t> picks;
    grid.for_runs(begin, end, longest, [&](const Loops::Offsets& at, int64_t n) {
      if (skipped && index_at(*of.indices_[0].values, base[2] + at[2]) == *skipped) return;
      const int64_t distinct = varies ? n : 1;
      std::fill_n(picks.data(), distinct, 0);
      for (size_t k = 0; k < of.count_; ++k) {
        const Index index = of.indices_[k];
        for (int64_t i = 0; i < distinct; ++i) {
          const int64_t value = index_at(*index.values, base[2 + k] + at[2 + k] + i * steps[2 + k]);
          picks[i] += (value < 0 ? value + index.size : value) * index.stride;
        }
      }
      move({Lane(of.source_, base[0] + at[0] + (varies ? 0 : picks[0]), steps[0]),
            varies ? picks.data() : nullptr, Lane(of.dense_, base[1] + at[1], steps[1]), n, scale});
    });
  }
};

void Selection::add_index(const View& index, int64_t dim, int64_t end, ErrorKind error,
                          bool wraps) {
  const int64_t size = lane_length(source_, dim);
  Grid<1> grid;
  for (int64_t d = 0; d < index.ndim(); ++d) {
    grid.add(index.strides[d] == 0 ? std::min<int64_t>(index.shape[d], 1) : index.shape[d],
             {index.strides[d]});
  }
  grid.for_each(0, grid.count(), [&](const Grid<1>::Offsets& at) {
    const int64_t value = index_at(index, at[0]);
    if (value < size && value >= (wraps ? -size : 0)) return;
    fail(error, "index {} is out of bounds for dimension {} with size {}", value, dim, size);
  });
  indices_[count_++] = {&index, end, size, source_.ndim() == 0 ? 0 : source_.strides[dim]};
}

void Selection::read(const Context& ctx) const {
  const Mover mover{*this, with_type(source_.dtype, []<class T>(std::type_identity<T>) -> Move {
                      return read_run<T>;
                    })};
  const Loops grid = mover.loops();
  parallel_for(ctx, grid.count(), kGrain,
               [&](int64_t begin, int64_t end) { mover.run(grid, {}, begin, end); });
}

void Selection::write(const Context& ctx, const View& before, Meeting meeting, Scalar scale,
                      std::optional<int64_t> skipped) const {
  if (before.data != source_.data) copy_elements(ctx, before, source_);
  if (dense_.numel() == 0) return;
  const Mover mover{*this, writer(source_.dtype, meeting), scale, skipped};
  Loops grid = mover.loops();
  // Indices may repeat, so threads divide a loop that steps through the source by itself.
  size_t divided = 0;
  int parts = 1;
  for (size_t d = 0; d < grid.axes().size(); ++d) {
    const auto& [size, steps] = grid.axes()[d];
    if (steps[0] == 0) continue;
    const int64_t grain = std::max(grain_for(grid.count() / size), ceil_div(64, steps[0]));
    if (parts_for(ctx, size, grain) <= parts) continue;
    parts = parts_for(ctx, size, grain);
    divided = d;
  }
  run_parts(parts, [&](int part) {
    Loops own = grid;
    Loops::Axis& axis = own.axes()[divided];
    const int64_t first = part_begin(axis.size, parts, part);
    axis.size = part_begin(axis.size, parts, part + 1) - first;
    Loops::Offsets base = axis.steps;
    for (int64_t& offset : base) offset *= first;
    mover.run(own, base, 0, own.count());
  });
}

}  // namespace wherry::kernels
