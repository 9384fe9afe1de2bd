// Attention's gradients. The weights are made again from lse, a tile at a time.
//
// A unit's dq is stored once its queries and their gradients have been read, and a group's dk and
// dv once all its units are done. That is what lets the gradients lie on the inputs.
#include <utility>

#include "kernels/attention/passes.h"
#include "kernels/attention/scorer.h"
#include "kernels/support/block_math.h"
#include "kernels/support/claim.h"

namespace wherry::kernels::tiled {
namespace {

constexpr int64_t kKeyBlock = 32;

// The part of a group's dk and dv that some of its units give. They may see few of the keys, so a
// block of keys is cleared only when it is first used.
template <class T>
struct Share {
  Share(const Problem& problem, Scratch& scratch)
      : problem(problem),
        dk(Matrix<T>::take(scratch, problem.keys, problem.width)),
        dv(Matrix<T>::take(scratch, problem.keys, problem.value_width)),
        used(scratch.take<bool>(ceil_div(problem.keys, kKeyBlock))) {}

  void clear() const { std::fill_n(used, ceil_div(problem.keys, kKeyBlock), false); }

  void use(Span keys) const {
    for (int64_t key = keys.begin / kKeyBlock * kKeyBlock; key < keys.end; key += kKeyBlock) {
      if (std::exchange(used[key / kKeyBlock], true)) continue;
      dk.below(key).clear(std::min(kKeyBlock, problem.keys - key));
      dv.below(key).clear(std::min(kKeyBlock, problem.keys - key));
    }
  }

  // `keys` is one block.
  void add(const Share& other, Span keys) const {
    if (!other.used[keys.begin / kKeyBlock]) return;
    use(keys);
    for (const auto matrix : {&Share::dk, &Share::dv}) {
      T* sums = (this->*matrix).below(keys.begin).data;
      block_math<T>().add(sums, (other.*matrix).below(keys.begin).data, 1, sums,
                          keys.size() * (this->*matrix).step);
    }
  }

  void store(int64_t group, Span keys, const Tensors& tensors) const {
    use(keys);
    convert(dk.below(keys.begin).plane(), problem.keys_of(tensors.dk, group, keys.begin),
            keys.size(), problem.width);
    convert(dv.below(keys.begin).plane(), problem.keys_of(tensors.dv, group, keys.begin),
            keys.size(), problem.value_width);
  }

  const Problem& problem;
  Matrix<T> dk;
  Matrix<T> dv;
  bool* used;
};

template <class T>
class Backward {
 public:
  Backward(const Problem& problem, Scratch& scratch)
      : problem_(problem),
        scorer_(problem, scratch),
        gradients_(Matrix<T>::take(
            scratch, std::max(scorer_.most_keys(problem), problem.value_width), kQueryTile)) {
    const int64_t rows = std::min(kQueryTile, problem.queries);
    for (int64_t slot = 0; slot < std::min(kSlots, problem.group_units); ++slot) {
      slots_[slot].queries = Matrix<T>::take(scratch, problem.width, kQueryTile);
      slots_[slot].query_rows = Matrix<T>::take(scratch, rows, problem.width);
      slots_[slot].grad = Matrix<T>::take(scratch, problem.value_width, kQueryTile);
      slots_[slot].grad_rows = Matrix<T>::take(scratch, rows, problem.value_width);
      slots_[slot].dq = Matrix<T>::take(scratch, problem.width, kQueryTile);
    }
  }

  // Stores dq of a member's units, and makes their share of dk and dv.
  void run(int64_t group, int member, int members, const Share<T>& share, const Tensors& tensors) {
    share.clear();
    std::array<Unit, kSlots> units{};
    int64_t turn = 0;
    while (const int64_t count = problem_.deal(group, member, members, turn, units)) {
      for (int64_t slot = 0; slot < count; ++slot) begin(units[slot], slots_[slot], tensors);
      scorer_.for_each_tile(group, std::span(units).first(count), slots_,
                            [&](size_t slot, const Tile<T>& tile) {
                              add_tile(slots_[slot], tile, share, tensors.dmask);
                            });
      for (int64_t slot = 0; slot < count; ++slot) {
        scorer_.write(slots_[slot].dq, units[slot], tensors.dq);
      }
    }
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

  void add_tile(const Slot& slot, const Tile<T>& tile, const Share<T>& share,
                const View& dmask) const {
    const int64_t key = tile.key;
    const int64_t column = tile.column;
    const int64_t queries = tile.part.count;
    const auto [keys, columns] = tile.extent;
    const Matrix<T>& weights = scorer_.scores;
    gradients_.product(tile.values.plane(), slot.grad.beside(column), keys, columns,
                       problem_.value_width, false);
    steps<T>().differentiate(tile.extent, scorer_.kept(tile), &slot.lse[column], &slot.dots[column],
                             static_cast<T>(dmask ? 1 : problem_.scale),
                             static_cast<T>(problem_.softcap), weights.data, gradients_.data);
    if (dmask) {
      add_to_mask(from(Problem::rows_of(dmask, tile.part), 0, key), queries, keys);
      scorer_.scale(tile.extent, gradients_);
    }
    share.use({key, key + keys});
    share.dv.below(key).product(weights.plane(), slot.grad_rows.below(column), keys, share.dv.step,
                                queries, true);
    share.dk.below(key).product(gradients_.plane(), slot.query_rows.below(column), keys,
                                share.dk.step, queries, true);
    slot.dq.beside(column).product(transposed(tile.keys.plane()), gradients_, problem_.width,
                                   columns, keys, true);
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

// Threads claim shares, so several for each let a fast core take more than a slow one. Their sums
// are added in a fixed order, so the result does not depend on who took which.
template <class T>
Schedule schedule_of(const Problem& problem, int threads) {
  constexpr int64_t kSpareBytes = int64_t{3} << 19;  // For each thread but the first.
  const int64_t bytes = problem.keys * (padded(problem.width) + padded(problem.value_width)) *
                        static_cast<int64_t>(sizeof(T));
  for (int64_t each = 4; each > 1 && threads > 1; --each) {
    const int64_t members = std::min(ceil_div(each * threads, problem.groups), problem.group_units);
    if (members == 1) return {threads, 1};
    if ((problem.groups * members - threads) * bytes > (threads - 1) * kSpareBytes) continue;
    return {static_cast<int>(problem.groups), static_cast<int>(members)};
  }
  return problem.schedule(threads);
}

// A thread takes whole groups: all those that add into one part of dmask.
template <class T>
void run_groups(int threads, const Problem& problem, Scratch& scratch, const Tensors& tensors) {
  const View& dmask = tensors.dmask;
  const int64_t count = independent_count(problem, dmask);
  threads = static_cast<int>(std::clamp<int64_t>(count, 1, threads));
  const Workers<Backward<T>, Problem> workers(problem, scratch, threads);
  const Workers<Share<T>, Problem> shares(problem, scratch, threads);
  if (scratch.counts()) return;
  if (dmask) std::fill_n(dmask.as<T>(), dmask.numel(), T{0});
  claim_items(threads, count, [&](int part, int64_t index) {
    Backward<T> worker = workers[part];
    for (int64_t group = index; group < (dmask ? problem.groups : index + 1); ++group) {
      if (independent_index(problem, dmask, group) != index) continue;
      worker.run(group, 0, 1, shares[part], tensors);
      shares[part].store(group, {0, problem.keys}, tensors);
    }
  });
}

template <class T>
void backward_in(const Context& ctx, const Problem& problem, Scratch& scratch,
                 const Tensors& tensors) {
  const int threads = problem.useful_threads(ctx.threads);
  const Schedule schedule = tensors.dmask ? Schedule{1, 1} : schedule_of<T>(problem, threads);
  const int members = schedule.members;
  if (members == 1) return run_groups<T>(threads, problem, scratch, tensors);
  const Workers<Backward<T>, Problem> workers(problem, scratch, threads);
  const Workers<Share<T>, Problem> shares(problem, scratch, schedule.shares());
  if (scratch.counts()) return;
  const int64_t spans = ceil_div(problem.keys, kKeyBlock);
  for (int64_t first = 0; first < problem.groups; first += schedule.teams) {
    const int64_t teams = std::min<int64_t>(schedule.teams, problem.groups - first);
    claim_items(threads, teams * members, [&](int part, int64_t item) {
      const auto member = static_cast<int>(item % members);
      workers[part].run(first + item / members, member, members, shares[item], tensors);
    });
    claim_items(threads, teams * spans, [&](int /*part*/, int64_t item) {
      const int64_t team = item / spans;
      const int64_t key = item % spans * kKeyBlock;
      const Span keys{key, std::min(key + kKeyBlock, problem.keys)};
      const Share<T> sums = shares[team * members];
      for (int other = 1; other < members; ++other) sums.add(shares[team * members + other], keys);
      sums.store(first + team, keys, tensors);
    });
  }
}

}  // namespace

void backward(const Context& ctx, const Problem& problem, Scratch& scratch,
              const Tensors& tensors) {
  const bool wide = problem.q.dtype == DType::Float64;
  (wide ? backward_in<double> : backward_in<float>)(ctx, problem, scratch, tensors);
}

}  // namespace wherry::kernels::tiled
