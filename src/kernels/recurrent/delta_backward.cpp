// The gradients of the gated delta rule. The walk makes the states again on its way down, and
// differentiates each chunk on its way back. A thread takes a key head with its value heads, so no
// two threads add into one gradient.
#include "generated/kernels/recurrent.h"
#include "kernels/recurrent/delta_chunk.h"
#include "kernels/support/claim.h"

namespace wherry::kernels {
namespace delta {
namespace {

struct Gradients {
  const View& out;
  const View& q;
  const View& k;
  const View& v;
  const View& log_decay;
  const View& beta;
};

template <class T>
class Backward {
 public:
  Backward(const Problem& problem, Scratch& scratch)
      : problem_(problem),
        width_(problem.width()),
        value_width_(problem.value_width()),
        chunk_(problem, scratch),
        walk_(problem, scratch),
        dstates_(Matrix<T>::take(scratch, problem.levels() * width_, value_width_)),
        columns_(Matrix<T>::take(scratch, value_width_, std::max(width_, kChunk))),
        dout_(Matrix<T>::take(scratch, kChunk, value_width_)),
        dv_(Matrix<T>::take(scratch, kChunk, value_width_)),
        dq_(Matrix<T>::take(scratch, kChunk, width_)),
        dk_(Matrix<T>::take(scratch, kChunk, width_)),
        part_(Matrix<T>::take(scratch, kChunk, width_)),
        dscores_(Matrix<T>::take(scratch, kChunk, kChunk)) {}

  void run(int64_t batch, int64_t head, const Gradients& gradients) {
    const auto enter = [&](int64_t level, const Tokens& tokens, bool /*is_last*/) {
      clear_own(tokens, gradients);
      if (tokens.count() < kChunk) return;
      chunk_.solve(tokens, walk_.state(level));
      chunk_.advance(walk_.state(level), walk_.state(level + 1));
      after(level).clear(width_);
    };
    walk_.visit(batch, head, enter, [&](int64_t level, const Tokens& tokens) {
      chunk_.solve(tokens, walk_.state(level));
      chunk_.weigh_queries();
      dsums_.fill(0);
      through_updates(level, tokens, gradients.out);
      through_state(level);
      through_scores(dout_, chunk_.query_weights, false);
      through_scores(dv_, chunk_.key_weights, true);
      add_to(gradients, tokens);
    });
  }

 private:
  // The gradient of the state after the chunk at this level. Only a whole chunk has one.
  Matrix<T> after(int64_t level) const { return dstates_.below(level * width_); }
  bool is_whole() const { return chunk_.count == kChunk; }
  static T* sums_in(const View& x, const Tokens& tokens, int64_t i, int64_t sharing = 1) {
    return reinterpret_cast<T*>(tokens.in(x, i, sharing));
  }

  void clear_own(const Tokens& tokens, const Gradients& to) const {
    const int64_t sharing = problem_.sharing();
    for (int64_t i = tokens.repeated; i < tokens.count(); ++i) {
      *sums_in(to.log_decay, tokens, i) = *sums_in(to.beta, tokens, i) = 0;
      std::fill_n(sums_in(to.v, tokens, i), value_width_, T{0});
      if (tokens.head % sharing != 0) continue;
      std::fill_n(sums_in(to.q, tokens, i, sharing), width_, T{0});
      std::fill_n(sums_in(to.k, tokens, i, sharing), width_, T{0});
    }
  }

  // Fills dout_, dbeta_, and dv_, which is the residuals' gradient too.
  void through_updates(int64_t level, const Tokens& tokens, const View& grad) {
    const int64_t count = chunk_.count;
    dout_.clear(tokens.repeated);
    for (int64_t i = tokens.repeated; i < count; ++i) {
      tokens.fetch_ahead(grad, i);
      convert(tokens.in(grad, i), grad.dtype, grad.strides[3], row_of(dout_, i), kDTypeOf<T>, 1,
              value_width_);
    }
    dv_.product(transposed(chunk_.query_weights.plane()), dout_, count, value_width_, count, false);
    if (is_whole()) {
      dv_.product(chunk_.scaled(chunk_.k, chunk_.to_end, 1), after(level), count, value_width_,
                  width_, true);
    }
    const Plane weights = transposed(chunk_.key_weights.plane());
    const auto add_rows = [&](int64_t row, int64_t rows, int64_t begin, int64_t end) {
      if (begin == end) return;
      dv_.below(row).product(from(weights, row, begin), dv_.below(begin), rows, value_width_,
                             end - begin, true);
    };
    for (int64_t end = count; end > 0; end -= kStripRows) {
      const int64_t begin = std::max<int64_t>(end - kStripRows, 0);
      add_rows(begin, end - begin, end, count);
      for (int64_t i = end - 1; i >= begin; --i) {
        add_rows(i, 1, i + 1, end);
        dbeta_[i] = math_.dot(row_of(dv_, i), row_of(chunk_.residuals, i), value_width_);
        scale_row(row_of(dv_, i), chunk_.beta[i], row_of(dv_, i), value_width_);
      }
    }
  }

  // `sums` gains factors * (rows @ columns_), and dsums_ gains `direction` times the dot of that
  // with `operand`. Returns the sum of those dots.
  T add_scaled(const Matrix<T>& rows, const PerToken<T>& factors, T sign, const Matrix<T>& operand,
               const Matrix<T>& sums, T direction) {
    part_.product(rows.plane(), columns_, chunk_.count, width_, value_width_, false);
    T total = 0;
    for (int64_t i = 0; i < chunk_.count; ++i) {
      const T factor = sign * factors[i];
      math_.add(row_of(sums, i), row_of(part_, i), factor, row_of(sums, i), width_);
      const T dot = factor * math_.dot(row_of(part_, i), row_of(operand, i), width_);
      dsums_[i] += direction * dot;
      total += dot;
    }
    return total;
  }

  // The terms in which the states before and after the chunk take part.
  void through_state(int64_t level) {
    const int64_t count = chunk_.count;
    const Matrix<T> state = walk_.state(level);
    const T whole_decay = chunk_.from_start[count - 1];
    dq_.clear(count);
    dk_.clear(count);
    columns_.read(transposed(state.plane()), value_width_, width_);
    add_scaled(dout_, chunk_.from_start, 1, chunk_.q, dq_, 1);
    add_scaled(dv_, chunk_.from_start, -1, chunk_.k, dk_, 1);
    if (is_whole()) {
      columns_.read(transposed(after(level).plane()), value_width_, width_);
      T total = add_scaled(chunk_.updates, chunk_.to_end, 1, chunk_.k, dk_, -1);
      for (int64_t row = 0; row < width_; ++row) {
        total +=
            whole_decay * math_.dot(row_of(state, row), row_of(after(level), row), value_width_);
      }
      dsums_[count - 1] += total;
    }
    if (level == 0) return;
    const Matrix<T> before = after(level - 1);
    if (is_whole()) {
      math_.add(before.data, after(level).data, whole_decay, before.data, width_ * before.step);
    }
    before.product(transposed(chunk_.scaled(chunk_.q, chunk_.from_start, 1)), dout_, width_,
                   value_width_, count, true);
    before.product(transposed(chunk_.scaled(chunk_.k, chunk_.from_start, -1)), dv_, width_,
                   value_width_, count, true);
  }

  // The terms of `weights @ updates`, whose gradient is `rows`.
  void through_scores(const Matrix<T>& rows, const Matrix<T>& weights, bool of_keys) {
    const int64_t count = chunk_.count;
    if (!of_keys) columns_.read(transposed(chunk_.updates.plane()), value_width_, count);
    dscores_.product(rows.plane(), columns_, count, count, value_width_, false);
    for (int64_t i = 0; i < count; ++i) {
      T* gradient = row_of(dscores_, i);
      if (of_keys) gradient[i] = 0;
      T total = 0;
      for (int64_t j = 0; j < i; ++j) {
        const T term = gradient[j] * row_of(weights, i)[j];
        total += term;
        dsums_[j] -= term;
      }
      dsums_[i] += total;
    }
    chunk_.decay(dscores_, of_keys ? -1 : 1);
    (of_keys ? dk_ : dq_).product(dscores_.plane(), chunk_.k, count, width_, count, true);
    dk_.product(transposed(dscores_.plane()), of_keys ? chunk_.k : chunk_.q, count, width_, count,
                true);
  }

  // `row` is scale * inverse * x, where inverse may be that of x's norm.
  void add_unit(const T* row, T* gradient, T scale, T inverse, T* sums) const {
    if (problem_.normalize && scale != 0) {
      const T along = math_.dot(row, gradient, width_) / (scale * scale);
      math_.add(gradient, row, -along, gradient, width_);
    }
    math_.add(sums, gradient, scale * inverse, sums, width_);
  }

  void add_to(const Gradients& to, const Tokens& tokens) const {
    const int64_t sharing = problem_.sharing();
    T later = 0;
    for (int64_t i = chunk_.count - 1; i >= 0; --i) {
      later += dsums_[i];
      *sums_in(to.log_decay, tokens, i) += later;
      *sums_in(to.beta, tokens, i) += dbeta_[i];
    }
    for (int64_t i = 0; i < chunk_.count; ++i) {
      tokens.fetch_ahead(to.v, i);
      tokens.fetch_ahead(to.q, i, sharing);
      tokens.fetch_ahead(to.k, i, sharing);
      T* values = sums_in(to.v, tokens, i);
      math_.add(values, row_of(dv_, i), 1, values, value_width_);
      add_unit(row_of(chunk_.q, i), row_of(dq_, i), static_cast<T>(problem_.scale),
               chunk_.query_norms[i], sums_in(to.q, tokens, i, sharing));
      add_unit(row_of(chunk_.k, i), row_of(dk_, i), 1, chunk_.key_norms[i],
               sums_in(to.k, tokens, i, sharing));
    }
  }

  const Problem& problem_;
  const BlockMath<T>& math_ = block_math<T>();
  int64_t width_;
  int64_t value_width_;
  Chunk<T> chunk_;
  Walk<T> walk_;
  Matrix<T> dstates_;
  Matrix<T> columns_;  // A state, or the updates, transposed.
  Matrix<T> dout_;
  Matrix<T> dv_;
  Matrix<T> dq_;
  Matrix<T> dk_;
  Matrix<T> part_;
  Matrix<T> dscores_;
  PerToken<T> dbeta_;
  PerToken<T> dsums_;  // The gradient of the sum of log_decay from the chunk's start to each token.
};

// Lays out the scratch, and runs unless the scratch only counts.
template <class T>
void backward(const Context& ctx, const Problem& problem, Scratch& scratch,
              const Gradients& gradients) {
  const int64_t key_heads = problem.k.shape[2];
  const int64_t items = problem.k.shape[0] * key_heads;
  const int threads = threads_for(ctx, problem, items);
  const Workers<Backward<T>, Problem> workers(problem, scratch, threads);
  if (scratch.counts()) return;
  claim_items(threads, items, [&](int part, int64_t item) {
    for (int64_t head = 0; head < problem.sharing(); ++head) {
      workers[part].run(item / key_heads, item % key_heads * problem.sharing() + head, gradients);
    }
  });
}

void backward_any(const Context& ctx, const Problem& problem, Scratch& scratch,
                  const Gradients& gradients) {
  const bool wide = problem.v.dtype == DType::Float64;
  (wide ? backward<double> : backward<float>)(ctx, problem, scratch, gradients);
}

}  // namespace
}  // namespace delta

int64_t delta_rule_backward_scratch(const Context& ctx, const View& grad, const View& q,
                                    const View& k, const View& v, const View& log_decay,
                                    const View& beta, const View& /*positions*/, const View& state,
                                    double scale, bool normalize, const View& dq, const View& dk,
                                    const View& dv, const View& dlog_decay, const View& dbeta) {
  Scratch counter;
  const Lineage lineage(counter, v.shape[1]);
  delta::backward_any(ctx, {q, k, v, log_decay, beta, state, lineage, scale, normalize, true},
                      counter, {grad, dq, dk, dv, dlog_decay, dbeta});
  return counter.bytes();
}

void delta_rule_backward(const Context& ctx, const View& grad, const View& q, const View& k,
                         const View& v, const View& log_decay, const View& beta,
                         const View& positions, const View& state, double scale, bool normalize,
                         const View& dq, const View& dk, const View& dv, const View& dlog_decay,
                         const View& dbeta) {
  Scratch scratch(ctx);
  Lineage lineage(scratch, v.shape[1]);
  lineage.read(positions);
  delta::backward_any(ctx, {q, k, v, log_decay, beta, state, lineage, scale, normalize, true},
                      scratch, {grad, dq, dk, dv, dlog_decay, dbeta});
}

}  // namespace wherry::kernels
