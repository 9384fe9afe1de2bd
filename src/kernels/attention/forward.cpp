// Attention with a running softmax: each unit's result is corrected as its maxima grow.
#include <cmath>
#include <utility>

#include "kernels/attention/passes.h"
#include "kernels/attention/scorer.h"
#include "kernels/support/claim.h"

namespace wherry::kernels::tiled {
namespace {

template <class T>
class Forward {
 public:
  Forward(const Problem& problem, Scratch& scratch) : problem_(problem), scorer_(problem, scratch) {
    for (int64_t slot = 0; slot < std::min(kSlots, problem.group_units); ++slot) {
      slots_[slot].queries = Matrix<T>::take(scratch, problem.width, kQueryTile);
      slots_[slot].result = Matrix<T>::take(scratch, problem.value_width, kQueryTile);
    }
  }

  static constexpr int64_t kSlots = 4;  // So many units can share each reading of the keys.

  // The group's units [first, first + count).
  void run(int64_t group, int64_t first, int64_t count, const View& out, const View& lse) {
    std::array<Unit, kSlots> units{};
    for (int64_t slot = 0; slot < count; ++slot) {
      units[slot] = problem_.unit(group, first + slot);
      begin(units[slot], slots_[slot]);
    }
    scorer_.for_each_tile(group, std::span(units).first(count), slots_,
                          [&](size_t slot, const Tile<T>& tile) { add_tile(slots_[slot], tile); });
    for (int64_t slot = 0; slot < count; ++slot) finish(units[slot], slots_[slot], out, lse);
  }

 private:
  struct Slot {
    Matrix<T> queries;
    Matrix<T> result;
    PerQuery<T> maxima;
    PerQuery<T> sums;
    bool has_result;
  };

  void begin(const Unit& unit, Slot& slot) const {
    scorer_.read_queries(Problem::rows_of(problem_.q, unit), unit, slot.queries);
    slot.maxima.fill(-std::numeric_limits<T>::infinity());
    slot.sums.fill(0);
    slot.has_result = false;
  }

  void add_tile(Slot& slot, const Tile<T>& tile) const {
    const Extent extent = tile.extent;
    PerQuery<T> shrink;
    steps<T>().update_softmax(extent, scorer_.kept(tile), scorer_.scores.data,
                              &slot.maxima[tile.column], &slot.sums[tile.column], shrink.data());
    const int64_t width = problem_.value_width;
    const Matrix<T> result = slot.result.beside(tile.column);
    // Only a tile of all the columns can stand in for the zeros.
    const bool adds = std::exchange(slot.has_result, true);
    if (adds) {
      steps<T>().scale_columns({width, extent.columns}, shrink.data(), result.data);
    } else if (extent.columns < kQueryTile) {
      slot.result.clear(width);
    }
    result.product(transposed(tile.values.plane()), scorer_.scores, width, extent.columns,
                   extent.rows, adds);
  }

  // A query that saw no key gets zeros, and an lse under which its weights are zero.
  void finish(const Unit& unit, const Slot& slot, const View& out, const View& lse) const {
    if (!slot.has_result) slot.result.clear(problem_.value_width);
    PerQuery<T> inverses{};
    T* logs = lse.as<T>() + problem_.query_index(unit);
    for (int64_t i = 0; i < unit.count; ++i) {
      const T sum = slot.sums[i];
      inverses[i] = sum == 0 ? 0 : 1 / sum;
      logs[i] = sum == 0 ? 0 : slot.maxima[i] + std::log(sum);
    }
    steps<T>().scale_columns({problem_.value_width, padded(unit.count)}, inverses.data(),
                             slot.result.data);
    scorer_.write(slot.result, unit, out);
  }

  const Problem& problem_;
  Scorer<T> scorer_;
  std::array<Slot, kSlots> slots_;
};

// Lays out the scratch, and runs unless the scratch only counts.
template <class T>
void forward_in(const Context& ctx, const Problem& problem, Scratch& scratch, const View& out,
                const View& lse) {
  const int threads = problem.useful_threads(ctx.threads);
  const Workers<Forward<T>, Problem> workers(problem, scratch, threads);
  if (scratch.counts() || forward_by_ancestors(ctx, problem, out, lse)) return;
  // Several items for each thread, so that the threads finish together.
  const int64_t bundle = std::clamp<int64_t>(
      problem.groups * problem.group_units / (int64_t{6} * threads), 1, Forward<T>::kSlots);
  const int64_t items = ceil_div(problem.group_units, bundle);
  claim_items(threads, problem.groups * items, [&](int part, int64_t item) {
    // Late queries go first, since they see the most keys.
    const int64_t end = problem.group_units - item % items * bundle;
    const int64_t count = std::min(bundle, end);
    workers[part].run(item / items, end - count, count, out, lse);
  });
}

}  // namespace

void forward(const Context& ctx, const Problem& problem, Scratch& scratch, const View& out,
             const View& lse) {
  const bool wide = problem.q.dtype == DType::Float64;
  (wide ? forward_in<double> : forward_in<float>)(ctx, problem, scratch, out, lse);
}

}  // namespace wherry::kernels::tiled
