// The gated delta rule on a chunk of tokens, as matrix products.
//
// Let S be the state before the chunk, a[i] the decay from its start through token i, and D[i][j]
// the decay after token j through token i. What token i adds to the state is outer(k[i], u[i]):
//
//   u[i]   = beta[i] r[i],   r[i] = v[i] - a[i] k[i] S - sum over j < i of D[i][j] (k[i].k[j]) u[j]
//   out[i] = a[i] q[i] S + sum over j <= i of D[i][j] (q[i].k[j]) u[j]
//   S'     = a[last] S + sum over j of D[last][j] outer(k[j], u[j])
#pragma once

#include <array>
#include <cmath>
#include <span>

#include "kernels/attention/matrix.h"
#include "kernels/gemm/gemm.h"
#include "kernels/recurrent/lineage.h"
#include "kernels/support/block_math.h"
#include "kernels/support/parallel.h"
#include "kernels/support/workers.h"

namespace wherry::kernels::delta {

using tiled::Matrix;

inline constexpr int64_t kChunk = 48;  // Whole strips and whole vectors.

struct Problem {
  const View& q;
  const View& k;
  const View& v;
  const View& log_decay;
  const View& beta;
  const View& state;
  const Lineage& lineage;
  double scale;
  bool normalize;
  bool revisits;  // Whether any state but the latest is needed.

  int64_t length() const { return v.shape[1]; }
  int64_t heads() const { return v.shape[2]; }
  int64_t sharing() const { return v.shape[2] / k.shape[2]; }  // Value heads for each key head.
  int64_t width() const { return k.shape[3]; }
  int64_t value_width() const { return v.shape[3]; }
  int64_t levels() const { return ceil_div(length(), kChunk); }
};

// Consecutive tokens of one path through the tree, at one value head.
struct Tokens {
  int64_t batch;
  int64_t head;
  std::span<const int64_t> indices;
  int64_t repeated;  // So many at the start were in an earlier chunk, which gave their results.

  int64_t count() const { return std::ssize(indices); }
  // Where the i-th lies in a tensor of [batch, length, heads, ...], which may have fewer heads.
  std::byte* in(const View& x, int64_t i, int64_t sharing = 1) const {
    const int64_t at =
        batch * x.strides[0] + indices[i] * x.strides[1] + head / sharing * x.strides[2];
    return x.data + at * itemsize(x.dtype);
  }
  // Asks for the row of a token some places after the i-th. A head's rows are too far apart for
  // the hardware to foresee. GCC drops a call to a function that only prefetches.
  [[gnu::always_inline]] void fetch_ahead(const View& x, int64_t i, int64_t sharing = 1) const {
    constexpr int64_t kAhead = 4;
    const std::byte* row = in(x, std::min(i + kAhead, count() - 1), sharing);
    for (int64_t at = 0; at < x.shape[3] * itemsize(x.dtype); at += 64)
      __builtin_prefetch(row + at);
  }
};

template <class T>
using PerToken = std::array<T, kChunk>;

template <class T>
T* row_of(const Matrix<T>& matrix, int64_t row) {
  return matrix.below(row).data;
}

template <class T>
void scale_row(const T* row, T factor, T* to, int64_t count) {
  block_math<T>().affine(row, 0, factor, 0, to, count);
}

template <class T>
class Chunk {
 public:
  Chunk(const Problem& problem, Scratch& scratch)
      : width(problem.width()),
        value_width(problem.value_width()),
        q(Matrix<T>::take(scratch, kChunk, width)),
        k(Matrix<T>::take(scratch, kChunk, width)),
        decays(Matrix<T>::take(scratch, kChunk, kChunk)),
        key_weights(Matrix<T>::take(scratch, kChunk, kChunk)),
        query_weights(Matrix<T>::take(scratch, kChunk, kChunk)),
        residuals(Matrix<T>::take(scratch, kChunk, value_width)),
        updates(Matrix<T>::take(scratch, kChunk, value_width)),
        problem_(problem),
        key_columns_(Matrix<T>::take(scratch, width, kChunk)),
        scaled_(Matrix<T>::take(scratch, kChunk, width)) {}

  // Fills all the members below but query_weights.
  void solve(const Tokens& tokens, const Matrix<T>& state) {
    read(tokens);
    key_columns_.read(transposed(k.plane()), width, count);
    key_weights.product(k.plane(), key_columns_, count, count, width, false);
    decay(key_weights, -1);
    residuals.product(scaled(k, from_start, -1), state, count, value_width, width, true);
    for (int64_t i = 0; i < count; ++i) {
      row_of(key_weights, i)[i] = 0;
      // Whole strips take the rows above them at once, which leaves little for single rows.
      const int64_t above = i / kStripRows * kStripRows;
      const int64_t first = i == above ? 0 : above;
      if (i > first) {
        const int64_t rows = i == above ? std::min(kStripRows, count - i) : 1;
        residuals.below(i).product(from(key_weights.plane(), i, first), updates.below(first), rows,
                                   value_width, i - first, true);
      }
      scale_row(row_of(residuals, i), beta[i], row_of(updates, i), value_width);
    }
  }

  void weigh_queries() const {
    query_weights.product(q.plane(), key_columns_, count, count, width, false);
    decay(query_weights, 1);
  }

  void advance(const Matrix<T>& state, const Matrix<T>& next) const {
    scale_row(state.data, from_start[count - 1], next.data, width * state.step);
    next.product(transposed(scaled(k, to_end, 1)), updates, width, value_width, count, true);
  }

  // q or k, with each row times its factor. It lasts until the next call.
  Plane scaled(const Matrix<T>& rows, const PerToken<T>& factors, T sign) const {
    for (int64_t i = 0; i < count; ++i) {
      scale_row(row_of(rows, i), sign * factors[i], row_of(scaled_, i), width);
    }
    return scaled_.plane();
  }

  // Multiplies by sign * D, which clears all above the diagonal.
  void decay(const Matrix<T>& square, T sign) const {
    for (int64_t i = 0; i < count; ++i) {
      T* row = row_of(square, i);
      const T* factors = row_of(decays, i);
      for (int64_t j = 0; j <= i; ++j) row[j] *= sign * factors[j];
      std::fill(row + i + 1, row + kChunk, T{0});
    }
  }

  const int64_t width;
  const int64_t value_width;
  int64_t count = 0;
  const Matrix<T> q;  // Normalized and scaled.
  const Matrix<T> k;
  const Matrix<T> decays;         // D
  const Matrix<T> key_weights;    // -D (k.k), below the diagonal
  const Matrix<T> query_weights;  // D (q.k)
  const Matrix<T> residuals;      // r
  const Matrix<T> updates;        // u
  PerToken<T> beta;
  PerToken<T> from_start;   // a
  PerToken<T> to_end;       // D[last]
  PerToken<T> query_norms;  // Inverses, or 1.
  PerToken<T> key_norms;

 private:
  static T number(const View& x, const Tokens& tokens, int64_t i) {
    T value;
    convert(tokens.in(x, i), x.dtype, &value, kDTypeOf<T>, 1);
    return value;
  }

  // A smaller decay becomes zero, which keeps slow subnormal numbers out of the products.
  static T flushed(T decay) { return decay < (sizeof(T) == 4 ? 1e-12 : 1e-100) ? 0 : decay; }

  T read_unit(const View& x, const Tokens& tokens, int64_t i, T scale, T* row) const {
    constexpr T kEpsilon = 1e-6;
    tokens.fetch_ahead(x, i, problem_.sharing());
    convert(tokens.in(x, i, problem_.sharing()), x.dtype, x.strides[3], row, kDTypeOf<T>, 1, width);
    const T inverse =
        problem_.normalize ? 1 / std::sqrt(block_math<T>().dot(row, row, width) + kEpsilon) : 1;
    scale_row(row, inverse * scale, row, width);
    return inverse;
  }

  void read(const Tokens& tokens) {
    count = tokens.count();
    const View& v = problem_.v;
    for (int64_t i = 0; i < count; ++i) {
      query_norms[i] =
          read_unit(problem_.q, tokens, i, static_cast<T>(problem_.scale), row_of(q, i));
      key_norms[i] = read_unit(problem_.k, tokens, i, 1, row_of(k, i));
      tokens.fetch_ahead(v, i);
      convert(tokens.in(v, i), v.dtype, v.strides[3], row_of(residuals, i), kDTypeOf<T>, 1,
              value_width);
      beta[i] = number(problem_.beta, tokens, i);
      const T step = std::exp(number(problem_.log_decay, tokens, i));
      from_start[i] = flushed(i == 0 ? step : from_start[i - 1] * step);
      for (int64_t j = 0; j < i; ++j) to_end[j] = flushed(to_end[j] * step);
      to_end[i] = 1;
      std::copy_n(to_end.begin(), i + 1, row_of(decays, i));
    }
  }

  const Problem& problem_;
  Matrix<T> key_columns_;
  Matrix<T> scaled_;
};

// Visits a tree in chunks that start at depths that are multiples of kChunk: their levels. It holds
// the state at each level of the current path, so a branch repeats only its own chunk's ancestors.
template <class T>
class Walk {
 public:
  Walk(const Problem& problem, Scratch& scratch)
      : problem_(problem),
        held_(problem.revisits ? problem.levels() + 1 : 2),
        states_(Matrix<T>::take(scratch, held_ * problem.width(), problem.value_width())),
        path_(scratch.take<int64_t>(problem.length())),
        chunks_(scratch.take<Tokens>(problem.levels())) {}

  Matrix<T> state(int64_t level) const { return states_.below(level % held_ * problem_.width()); }

  // enter(level, tokens, is_last) must fill state(level + 1) if the chunk is whole.
  // leave(level, tokens) follows once all that is below the chunk has been left.
  template <class Enter, class Leave>
  void visit(int64_t batch, int64_t head, const Enter& enter, const Leave& leave) const {
    const Lineage& lineage = problem_.lineage;
    int64_t open = 0;
    for (int64_t token = 0;;) {
      const bool is_done = token == problem_.length();
      const int64_t first = is_done ? 0 : lineage.depth(token);
      const int64_t level = first / kChunk;
      for (; open > level; --open) leave(open - 1, chunks_[open - 1]);
      if (is_done) return;
      if (first == 0) start(batch, head, lineage.parent(token) == Lineage::kState);
      int64_t depth = first;
      do {
        path_[depth++] = token++;
      } while (token < problem_.length() && depth % kChunk != 0 && lineage.depth(token) == depth);
      chunks_[open++] = {batch, head, {path_ + level * kChunk, path_ + depth}, first % kChunk};
      enter(level, chunks_[level], token == problem_.length());
    }
  }

  // A head's matrix in a tensor of states.
  Plane plane_in(const View& states, int64_t batch, int64_t head) const {
    T* data = states.as<T>() + batch * states.strides[0] + head * states.strides[1];
    return row_major(data, problem_.value_width());
  }

 private:
  void start(int64_t batch, int64_t head, bool goes_on) const {
    if (goes_on && problem_.state) {
      state(0).read(plane_in(problem_.state, batch, head), problem_.width(),
                    problem_.value_width());
    } else {
      state(0).clear(problem_.width());
    }
  }

  const Problem& problem_;
  int64_t held_;
  Matrix<T> states_;
  int64_t* path_;  // The current path's token at each depth.
  Tokens* chunks_;
};

// As many as have enough work, where each takes whole `items`. A token's work is that of its chunk.
inline int threads_for(const Context& ctx, const Problem& problem, int64_t items) {
  const int64_t work = problem.v.numel() * problem.width();
  return static_cast<int>(
      std::max<int64_t>(std::min<int64_t>(parts_for(ctx, work, kGrain), items), 1));
}

}  // namespace wherry::kernels::delta
