// Attention with a running softmax: each unit's result is corrected as its maxima grow.
#include <cmath>

#include "generated/kernels/attention.h"
#include "kernels/attention/scorer.h"
#include "kernels/support/claim.h"

namespace wherry::kernels {
namespace tiled {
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

  void run(int64_t group, int member, int members, const View& out, const View& lse) {
    std::array<Unit, kSlots> units{};
    int64_t turn = 0;
    while (const int64_t count = problem_.deal(group, member, members, turn, units)) {
      for (int64_t slot = 0; slot < count; ++slot) begin(units[slot], slots_[slot]);
      scorer_.for_each_tile(group, std::span(units).first(count), slots_.data(),
                            [&](size_t slot, int64_t key, Extent extent) {
                              add_tile(units[slot], slots_[slot], key, extent);
                            });
      for (int64_t slot = 0; slot < count; ++slot) finish(units[slot], slots_[slot], out, lse);
    }
  }

 private:
  static constexpr int64_t kSlots = 4;  // So many units share each reading of the keys.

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

  void add_tile(const Unit& unit, Slot& slot, int64_t key, Extent extent) const {
    PerQuery<T> shrink;
    steps<T>().update_softmax(extent, scorer_.kept(unit, key, extent.rows), scorer_.scores.data,
                              slot.maxima.data(), slot.sums.data(), shrink.data());
    const int64_t width = problem_.value_width;
    if (slot.has_result) {
      steps<T>().scale_columns({width, extent.columns}, shrink.data(), slot.result.data);
    }
    slot.result.product(transposed(scorer_.values.plane()), scorer_.scores, width, extent.columns,
                        extent.rows, slot.has_result);
    slot.has_result = true;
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

template <class T>
void forward(const Context& ctx, const Problem& problem, const View& out, const View& lse) {
  const Schedule schedule = problem.schedule(ctx.threads);
  const int64_t bytes = worker_bytes<Forward>(problem);
  const int members = schedule.members;
  claim_items(schedule.parts(), problem.groups * members, [&](int part, int64_t item) {
    worker_for<Forward<T>>(ctx, problem, bytes, part)
        .run(item / members, static_cast<int>(item % members), members, out, lse);
  });
}

}  // namespace
}  // namespace tiled

int64_t attention_scratch(const Context& ctx, const View& q, const View& k, const View& v,
                          const View& mask, double scale, bool causal, int64_t diagonal,
                          double dropout, Random random, const View& /*out*/, const View& /*lse*/) {
  const tiled::Problem problem(q, k, v, mask, scale, causal, diagonal, dropout, random);
  return problem.schedule(ctx.threads).parts() * tiled::worker_bytes<tiled::Forward>(problem);
}

void attention(const Context& ctx, const View& q, const View& k, const View& v, const View& mask,
               double scale, bool causal, int64_t diagonal, double dropout, Random random,
               const View& out, const View& lse) {
  const tiled::Problem problem(q, k, v, mask, scale, causal, diagonal, dropout, random);
  const bool wide = q.dtype == DType::Float64;
  (wide ? tiled::forward<double> : tiled::forward<float>)(ctx, problem, out, lse);
}

}  // namespace wherry::kernels
