#include "kernels/reduce/reduction.h"

namespace wherry::kernels {
namespace {

// Threads share results in groups of this many, so that they write different cache lines.
constexpr int64_t kGroup = 16;
constexpr int kMaxSplits = 128;

template <class T>
struct Reducer {
  using Total = typename Reduction<T>::Total;

  const View& x;
  const View& out;
  Grid<2> kept;  // Steps in x and in out.
  Grid<1> reduced;

  static Total finished(const Reduction<T>& r, Total total, Total parameter) {
    total /= r.divisor;
    return r.finish == nullptr ? total : r.finish(total, parameter);
  }

  Total merge_range(const Reduction<T>& r, Total parameter, int64_t base, int64_t begin,
                    int64_t end) const {
    LaneBuffer<T> buffer;
    Total total = r.identity;
    reduced.for_runs(begin, end, kLaneBlock, [&](const Grid<1>::Offsets& at, int64_t n) {
      const Lane lane(x, base + at[0], reduced.inner().steps[0]);
      total = r.merge(total, r.along(lane.read(0, n, buffer), parameter, n));
    });
    return total;
  }

  // One result, whose elements are shared among `parts` threads.
  Total one(const Reduction<T>& r, int64_t base, int parts) const {
    const Total parameter = r.first_pass ? one(*r.first_pass, base, parts) : r.parameter;
    const int64_t count = reduced.count();
    if (parts == 1) return finished(r, merge_range(r, parameter, base, 0, count), parameter);
    std::array<Total, kMaxSplits> partial;
    run_parts(parts, [&](int part) {
      partial[part] = merge_range(r, parameter, base, part_begin(count, parts, part),
                                  part_begin(count, parts, part + 1));
    });
    Total total = r.identity;
    for (int part = 0; part < parts; ++part) total = r.merge(total, partial[part]);
    return finished(r, total, parameter);
  }

  // n neighbouring results at once.
  void many(const Reduction<T>& r, int64_t base, int64_t n, Total* totals) const {
    LaneBuffer<Total> parameters;
    LaneBuffer<T> buffer;
    std::fill_n(parameters.data(), n, r.parameter);
    if (r.first_pass) many(*r.first_pass, base, n, parameters.data());
    std::fill_n(totals, n, r.identity);
    reduced.for_each(0, reduced.count(), [&](const Grid<1>::Offsets& at) {
      const Lane lane(x, base + at[0], kept.inner().steps[0]);
      r.across(lane.read(0, n, buffer), parameters.data(), totals, n);
    });
    for (int64_t i = 0; i < n; ++i) totals[i] = finished(r, totals[i], parameters[i]);
  }

  void by_columns(const Context& ctx, const Reduction<T>& r) const {
    const int64_t results = kept.count();
    const int64_t grain = grain_for(kGroup * reduced.count());
    parallel_for(ctx, ceil_div(results, kGroup), grain, [&](int64_t begin, int64_t end) {
      LaneBuffer<Total> totals;
      kept.for_runs(begin * kGroup, std::min(end * kGroup, results), kLaneBlock,
                    [&](const Grid<2>::Offsets& at, int64_t n) {
                      many(r, at[0], n, totals.data());
                      Lane(out, at[1], kept.inner().steps[1]).write(totals.data(), 0, n);
                    });
    });
  }

  void by_rows(const Context& ctx, const Reduction<T>& r) const {
    const int splits = std::min(parts_for(ctx, reduced.count(), kGrain), kMaxSplits);
    const auto run = [&](int64_t begin, int64_t end, int parts) {
      kept.for_each(begin, end, [&](const Grid<2>::Offsets& at) {
        Lane(out).set(at[1], one(r, at[0], parts));
      });
    };
    if (kept.count() < 4 * splits && splits > 1) return run(0, kept.count(), splits);
    parallel_for(ctx, kept.count(), grain_for(reduced.count() + 64),
                 [&](int64_t begin, int64_t end) { run(begin, end, 1); });
  }
};

}  // namespace

template <class T>
void run_reduction(const Context& ctx, const Reduction<T>& reduction, const View& x,
                   const Dims& dims, const View& out) {
  Dims out_steps = Dims::filled(x.ndim(), 0);
  for (int64_t dim = 0, next = 0; dim < x.ndim(); ++dim) {
    if (out.ndim() == x.ndim() || !dims.contains(dim)) out_steps[dim] = out.strides[next++];
  }
  Reducer<T> reducer{x, out};
  for (const int64_t dim : dims_by_stride(x)) {
    if (dims.contains(dim)) {
      reducer.reduced.add(x.shape[dim], {x.strides[dim]});
    } else {
      reducer.kept.add(x.shape[dim], {x.strides[dim], out_steps[dim]});
    }
  }
  const auto& column = reducer.kept.inner();
  const auto& row = reducer.reduced.inner();
  if (column.size >= 8 && (column.steps[0] < row.steps[0] || row.size < 8)) {
    reducer.by_columns(ctx, reduction);
  } else {
    reducer.by_rows(ctx, reduction);
  }
}

template void run_reduction(const Context&, const Reduction<float>&, const View&, const Dims&,
                            const View&);
template void run_reduction(const Context&, const Reduction<double>&, const View&, const Dims&,
                            const View&);
template void run_reduction(const Context&, const Reduction<int64_t>&, const View&, const Dims&,
                            const View&);

}  // namespace wherry::kernels
