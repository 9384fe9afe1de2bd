// Attention's gradients. The weights are made again from lse, a tile at a time.
//
// A unit's dq is stored once its queries and their gradients have been read, and a group's dk and
// dv once all its units are done. That is what lets the gradients lie on the inputs.
#include "generated/kernels/attention.h"
#include "kernels/attention/scorer.h"
#include "kernels/support/claim.h"

namespace wherry::kernels {
namespace tiled {
namespace {

struct Tensors {
  const View& grad;
  const View& result;
  const View& lse;
  const View& dq;
  const View& dk;
  const View& dv;
  const View& dmask;
};

template <class T>
class Backward {
 public:
  Backward(const Problem& problem, Scratch& scratch)
      : problem_(problem),
        scorer_(problem, scratch),
        gradients_(Matrix<T>::take(
            scratch, std::max(scorer_.most_keys(problem), problem.value_width), kQueryTile)),
        dk_(Matrix<T>::take(scratch, problem.keys, problem.width)),
        dv_(Matrix<T>::take(scratch, problem.keys, problem.value_width)) {
    const int64_t rows = std::min(kQueryTile, problem.queries);
    for (int64_t slot = 0; slot < std::min(kSlots, problem.group_units); ++slot) {
      slots_[slot].queries = Matrix<T>::take(scratch, problem.width, kQueryTile);
      slots_[slot].query_rows = Matrix<T>::take(scratch, rows, problem.width);
      slots_[slot].grad = Matrix<T>::take(scratch, problem.value_width, kQueryTile);
      slots_[slot].grad_rows = Matrix<T>::take(scratch, rows, problem.value_width);
      slots_[slot].dq = Matrix<T>::take(scratch, problem.width, kQueryTile);
    }
  }

  // Stores dq of a member's units, and keeps their share of dk and dv.
  void run(int64_t group, int member, int members, const Tensors& tensors) {
    dk_.clear(problem_.keys);
    dv_.clear(problem_.keys);
    std::array<Unit, kSlots> units{};
    int64_t turn = 0;
    while (const int64_t count = problem_.deal(group, member, members, turn, units)) {
      for (int64_t slot = 0; slot < count; ++slot) begin(units[slot], slots_[slot], tensors);
      scorer_.for_each_tile(group, std::span(units).first(count), slots_.data(),
                            [&](size_t slot, int64_t key, Extent extent) {
                              add_tile(units[slot], slots_[slot], key, extent, tensors.dmask);
                            });
      for (int64_t slot = 0; slot < count; ++slot) {
        scorer_.write(slots_[slot].dq, units[slot], tensors.dq);
      }
    }
  }

  // Adds another member's share, for keys [first, first + count).
  void add(const Backward& other, int64_t first, int64_t count) const {
    for (const auto matrix : {&Backward::dk_, &Backward::dv_}) {
      T* __restrict sums = (this->*matrix).below(first).data;
      const T* __restrict terms = (other.*matrix).below(first).data;
      for (int64_t i = 0; i < count * (this->*matrix).step; ++i) sums[i] += terms[i];
    }
  }

  void store(int64_t group, int64_t first, int64_t count, const Tensors& tensors) const {
    convert(dk_.below(first).plane(), problem_.keys_of(tensors.dk, group, first), count,
            problem_.width);
    convert(dv_.below(first).plane(), problem_.keys_of(tensors.dv, group, first), count,
            problem_.value_width);
  }

 private:
  static constexpr int64_t kSlots = 2;  // So many units share each reading of the keys.

  // Matrices have a column for each query, unless their names say rows.
  struct Slot {
    Matrix<T> queries;
    Matrix<T> query_rows;
    Matrix<T> grad;
    Matrix<T> grad_rows;
    Matrix<T> dq;
    PerQuery<T> lse;
    PerQuery<T> dots;  // Of each result with its gradient.
  };

  void begin(const Unit& unit, Slot& slot, const Tensors& tensors) const {
    const int64_t width = problem_.value_width;
    slot.query_rows.read(Problem::rows_of(problem_.q, unit), unit.count, problem_.width);
    scorer_.read_queries(slot.query_rows.plane(), unit, slot.queries);
    slot.grad_rows.read(Problem::rows_of(tensors.grad, unit), unit.count, width);
    slot.grad.read(transposed(slot.grad_rows.plane()), width, unit.count);
    gradients_.read(transposed(Problem::rows_of(tensors.result, unit)), width, unit.count);
    steps<T>().dot_columns({width, padded(unit.count)}, gradients_.data, slot.grad.data,
                           slot.dots.data());
    slot.lse.fill(0);
    std::copy_n(tensors.lse.as<T>() + problem_.query_index(unit), unit.count, slot.lse.begin());
    slot.dq.clear(problem_.width);
  }

  void add_tile(const Unit& unit, const Slot& slot, int64_t key, Extent extent,
                const View& dmask) const {
    const auto [keys, columns] = extent;
    const Matrix<T>& weights = scorer_.scores;
    gradients_.product(scorer_.values.plane(), slot.grad, keys, columns, problem_.value_width,
                       false);
    steps<T>().differentiate(extent, scorer_.kept(unit, key, keys), slot.lse.data(),
                             slot.dots.data(), static_cast<T>(dmask ? 1 : problem_.scale),
                             weights.data, gradients_.data);
    if (dmask) {
      add_to_mask(from(Problem::rows_of(dmask, unit), 0, key), unit.count, keys);
      scorer_.scale(extent, gradients_);
    }
    dv_.below(key).product(weights.plane(), slot.grad_rows, keys, dv_.step, unit.count, true);
    dk_.below(key).product(gradients_.plane(), slot.query_rows, keys, dk_.step, unit.count, true);
    slot.dq.product(transposed(scorer_.keys.plane()), gradients_, problem_.width, columns, keys,
                    true);
  }

  void add_to_mask(const Plane& sums, int64_t queries, int64_t keys) const {
    for (int64_t i = 0; i < queries; ++i) {
      T* row = reinterpret_cast<T*>(sums.data) + i * sums.row_step;
      for (int64_t j = 0; j < keys; ++j) row[j * sums.column_step] += gradients_.below(j).data[i];
    }
  }

  const Problem& problem_;
  Scorer<T> scorer_;
  Matrix<T> gradients_;
  Matrix<T> dk_;
  Matrix<T> dv_;
  std::array<Slot, kSlots> slots_;
};

// Groups that add into the same part of dmask have the same number, at most their own.
int64_t independent_index(const Problem& problem, const View& dmask, int64_t group) {
  if (!dmask) return group;
  const auto varies = [&](int64_t dim) { return dmask.ndim() >= -dim && dmask.shape[dim] != 1; };
  const int64_t batch = varies(-4) ? group / problem.key_heads : 0;
  return varies(-3) ? batch * problem.key_heads + group % problem.key_heads : batch;
}

int64_t independent_count(const Problem& problem, const View& dmask) {
  return problem.groups == 0 ? 0 : independent_index(problem, dmask, problem.groups - 1) + 1;
}

Schedule schedule_of(const Problem& problem, const View& dmask, int threads) {
  const Schedule free = problem.schedule(threads);
  if (!dmask) return free;
  const int64_t teams = std::clamp<int64_t>(independent_count(problem, dmask), 1, free.parts());
  return {static_cast<int>(teams), 1};
}

template <class T>
void backward(const Context& ctx, const Problem& problem, const Tensors& tensors) {
  const Schedule schedule = schedule_of(problem, tensors.dmask, ctx.threads);
  const int members = schedule.members;
  const int64_t bytes = worker_bytes<Backward>(problem);
  const auto worker = [&](int part) { return worker_for<Backward<T>>(ctx, problem, bytes, part); };
  if (tensors.dmask) std::fill_n(tensors.dmask.as<T>(), tensors.dmask.numel(), T{0});
  if (members == 1) {
    const View& dmask = tensors.dmask;
    claim_items(schedule.teams, independent_count(problem, dmask), [&](int part, int64_t index) {
      Backward<T> own = worker(part);
      for (int64_t group = index; group < (dmask ? problem.groups : index + 1); ++group) {
        if (independent_index(problem, dmask, group) != index) continue;
        own.run(group, 0, 1, tensors);
        own.store(group, 0, problem.keys, tensors);
      }
    });
    return;
  }
  for (int64_t first = 0; first < problem.groups; first += schedule.teams) {
    const auto teams = static_cast<int>(std::min<int64_t>(schedule.teams, problem.groups - first));
    run_parts(teams * members, [&](int part) {
      worker(part).run(first + part / members, part % members, members, tensors);
    });
    run_parts(teams * members, [&](int part) {
      const int member = part % members;
      const int64_t key = part_begin(problem.keys, members, member);
      const int64_t count = part_begin(problem.keys, members, member + 1) - key;
      const Backward<T> sums = worker(part - member);
      for (int other = 1; other < members; ++other) {
        sums.add(worker(part - member + other), key, count);
      }
      sums.store(first + part / members, key, count, tensors);
    });
  }
}

}  // namespace
}  // namespace tiled

int64_t attention_backward_scratch(const Context& ctx, const View& /*grad*/, const View& q,
                                   const View& k, const View& v, const View& mask,
                                   const View& /*result*/, const View& /*lse*/, double scale,
                                   bool causal, int64_t diagonal, double dropout,
                                   bool /*need_mask*/, Random random, const View& /*dq*/,
                                   const View& /*dk*/, const View& /*dv*/, const View& dmask) {
  const tiled::Problem problem(q, k, v, mask, scale, causal, diagonal, dropout, random);
  return tiled::schedule_of(problem, dmask, ctx.threads).parts() *
         tiled::worker_bytes<tiled::Backward>(problem);
}

void attention_backward(const Context& ctx, const View& grad, const View& q, const View& k,
                        const View& v, const View& mask, const View& result, const View& lse,
                        double scale, bool causal, int64_t diagonal, double dropout,
                        bool /*need_mask*/, Random random, const View& dq, const View& dk,
                        const View& dv, const View& dmask) {
  const tiled::Problem problem(q, k, v, mask, scale, causal, diagonal, dropout, random);
  const tiled::Tensors tensors{grad, result, lse, dq, dk, dv, dmask};
  const bool wide = q.dtype == DType::Float64;
  (wide ? tiled::backward<double> : tiled::backward<float>)(ctx, problem, tensors);
}

}  // namespace wherry::kernels
