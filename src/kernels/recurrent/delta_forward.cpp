// The gated delta rule. A thread takes a whole head.
#include "generated/kernels/recurrent.h"
#include "kernels/recurrent/delta_chunk.h"
#include "kernels/support/claim.h"

namespace wherry::kernels {
namespace delta {
namespace {

template <class T>
class Forward {
 public:
  Forward(const Problem& problem, Scratch& scratch)
      : chunk_(problem, scratch),
        walk_(problem, scratch),
        results_(Matrix<T>::take(scratch, kChunk, problem.value_width())) {}

  void run(int64_t batch, int64_t head, const View& out, const View& last) {
    const auto enter = [&](int64_t level, const Tokens& tokens, bool is_last) {
      chunk_.solve(tokens, walk_.state(level));
      write(tokens, walk_.state(level), out);
      if (tokens.count() < kChunk && !is_last) return;
      const Matrix<T> next = walk_.state(level + 1);
      chunk_.advance(walk_.state(level), next);
      if (!is_last) return;
      convert(next.plane(), walk_.plane_in(last, batch, head), chunk_.width, chunk_.value_width);
    };
    walk_.visit(batch, head, enter, [](int64_t /*level*/, const Tokens& /*tokens*/) {});
  }

 private:
  void write(const Tokens& tokens, const Matrix<T>& state, const View& out) const {
    const int64_t first = tokens.repeated;
    const int64_t rows = chunk_.count - first;
    const int64_t columns = chunk_.value_width;
    chunk_.weigh_queries();
    results_.product(from(chunk_.scaled(chunk_.q, chunk_.from_start, 1), first, 0), state, rows,
                     columns, chunk_.width, false);
    results_.product(chunk_.query_weights.below(first).plane(), chunk_.updates, rows, columns,
                     chunk_.count, true);
    for (int64_t i = 0; i < rows; ++i) {
      tokens.fetch_ahead(out, first + i);
      convert(row_of(results_, i), kDTypeOf<T>, tokens.in(out, first + i), out.dtype, columns);
    }
  }

  Chunk<T> chunk_;
  Walk<T> walk_;
  Matrix<T> results_;
};

// Lays out the scratch, and runs unless the scratch only counts.
template <class T>
void forward(const Context& ctx, const Problem& problem, Scratch& scratch, const View& out,
             const View& last) {
  const int64_t heads = problem.heads();
  const int threads = threads_for(ctx, problem, out.shape[0] * heads);
  const Workers<Forward<T>, Problem> workers(problem, scratch, threads);
  if (scratch.counts()) return;
  claim_items(threads, out.shape[0] * heads, [&](int part, int64_t item) {
    workers[part].run(item / heads, item % heads, out, last);
  });
}

void forward_any(const Context& ctx, const Problem& problem, Scratch& scratch, const View& out,
                 const View& last) {
  const bool wide = out.dtype == DType::Float64;
  (wide ? forward<double> : forward<float>)(ctx, problem, scratch, out, last);
}

}  // namespace
}  // namespace delta

int64_t delta_rule_scratch(const Context& ctx, const View& q, const View& k, const View& v,
                           const View& log_decay, const View& beta, const View& positions,
                           const View& state, double scale, bool normalize, const View& out,
                           const View& last) {
  Scratch counter;
  const Lineage lineage(counter, v.shape[1]);
  delta::forward_any(
      ctx, {q, k, v, log_decay, beta, state, lineage, scale, normalize, positions.present}, counter,
      out, last);
  return counter.bytes();
}

void delta_rule(const Context& ctx, const View& q, const View& k, const View& v,
                const View& log_decay, const View& beta, const View& positions, const View& state,
                double scale, bool normalize, const View& out, const View& last) {
  Scratch scratch(ctx);
  Lineage lineage(scratch, v.shape[1]);
  lineage.read(positions);
  delta::forward_any(
      ctx, {q, k, v, log_decay, beta, state, lineage, scale, normalize, positions.present}, scratch,
      out, last);
}

}  // namespace wherry::kernels
