// Steps of an LSTM or a GRU. The weight is packed once for all of them, and a block of units gets
// its activations while its part of the product is in the cache.
#include <algorithm>

#include "generated/kernels/recurrent.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/tiles.h"
#include "kernels/recurrent/gated_cells.h"
#include "kernels/support/parallel.h"
#include "kernels/support/scratch.h"

namespace wherry::kernels {
namespace {

constexpr int64_t kUnits = kWidestPanel;

// Some sequences, and a block of units.
struct Piece {
  int64_t row;
  int64_t rows;
  int64_t unit;
  int64_t units;
};

// A piece's first element in a tensor of [steps, batch, n], or of [batch, n] at step 0.
float* at(const View& x, int64_t step, const Piece& piece) {
  if (!x) return nullptr;
  return x.as<float>() + (step * x.shape[-2] + piece.row) * x.shape[-1] + piece.unit;
}

int64_t packed_floats(const View& weight) {
  return checked_product(weight.shape[0], ceil_div(weight.shape[1], kUnits) * kUnits);
}

class Steps {
 public:
  // Forward multiplies by each gate's square of the weight transposed, and backward by it as it is.
  Steps(const Context& ctx, const View& activations, const View& weight, bool transposes)
      : batch_(activations.shape[1]),
        width_(weight.shape[1]),
        gates_(weight.shape[0] / width_),
        blocks_(ceil_div(width_, kUnits)),
        threads_(parts_for(ctx, batch_ * weight.numel(), kProductGrain / 4)),
        packed_(Scratch(ctx).take<float>(packed_floats(weight))) {
    parallel_for(
        ctx, blocks_ * gates_, grain_for(width_ * kUnits), [&](int64_t begin, int64_t end) {
          for (int64_t item = begin; item < end; ++item) {
            const int64_t unit = item / gates_ * kUnits;
            const Plane square = from(plane_of(weight), item % gates_ * width_, 0);
            pack_panels(from(transposes ? transposed(square) : square, 0, unit), width_,
                        std::min(kUnits, width_ - unit), Cell::Float, panels(unit, item % gates_));
          }
        });
  }

  int64_t gates() const { return gates_; }

  // out = start + rows @ the gate's square, for the piece's units. `start` lies as `out` does.
  void multiply_gate(const Piece& piece, int64_t gate, const float* rows, int64_t row_step,
                     const float* start, float* out, int64_t out_step) const {
    multiply({.rows = piece.rows,
              .columns = piece.units,
              .depth = width_,
              .a = strips_of(rows, row_step * kCellBytes, kCellBytes),
              .b = panels(piece.unit, gate),
              .out = out,
              .out_step = out_step,
              .start = start,
              .start_step = out_step});
  }

  // Calls body(turn, piece) for all pieces of each turn. A sequence's turns run one after another.
  template <class Body>
  void run(int64_t turns, const Body& body) const {
    const auto slices =
        static_cast<int>(std::clamp<int64_t>(batch_ / (2 * kStripRows), 1, threads_));
    const auto piece = [&](int64_t slice, int64_t block) {
      const int64_t row = part_begin(batch_, slices, static_cast<int>(slice));
      return Piece{row, part_begin(batch_, slices, static_cast<int>(slice) + 1) - row,
                   block * kUnits, std::min(kUnits, width_ - block * kUnits)};
    };
    if (slices == threads_ || blocks_ == 1) {
      // Threads that have sequences of their own never wait for one another.
      return run_parts(slices, [&](int slice) {
        for (int64_t turn = 0; turn < turns; ++turn) {
          // Back and forth, so that a turn starts with the weights that the cache still holds.
          for (int64_t i = 0; i < blocks_; ++i) {
            body(turn, piece(slice, turn % 2 == 0 ? i : blocks_ - 1 - i));
          }
        }
      });
    }
    const Context ctx{.threads = threads_};
    for (int64_t turn = 0; turn < turns; ++turn) {
      parallel_for(ctx, blocks_ * slices, 1, [&](int64_t begin, int64_t end) {
        for (int64_t item = begin; item < end; ++item)
          body(turn, piece(item % slices, item / slices));
      });
    }
  }

 private:
  Panels panels(int64_t unit, int64_t gate) const {
    return {packed_ + (unit * gates_ + gate * kUnits) * width_, width_ * panel_, panel_};
  }

  int64_t batch_;
  int64_t width_;
  int64_t gates_;
  int64_t blocks_;
  int64_t panel_ = panel_width();
  int threads_;
  float* packed_;
};

void copy_state(const View& state, const View& to, int64_t step) {
  if (state) std::copy_n(state.as<float>(), state.numel(), at(to, step, {}));
}

}  // namespace

int64_t gated_steps_scratch(const Context& /*ctx*/, const View& /*gates*/, const View& /*hidden*/,
                            const View& /*cell*/, const View& weight, const View& /*bias*/,
                            bool /*reverse*/, const View& /*out*/, const View& /*last_hidden*/,
                            const View& /*last_cell*/, const View& /*activations*/,
                            const View& /*memory*/, const View& /*before*/) {
  return Scratch::bytes_of<float>(packed_floats(weight));
}

void gated_steps(const Context& ctx, const View& gates, const View& hidden, const View& cell,
                 const View& weight, const View& bias, bool reverse, const View& out,
                 const View& last_hidden, const View& last_cell, const View& activations,
                 const View& memory, const View& before) {
  const Steps steps(ctx, activations, weight, true);
  const auto loop = cell_loops(cell.present).forward;
  const int64_t count = gates.shape[0];
  const int64_t width = hidden.shape[1];
  const auto step_of = [&](int64_t turn) { return reverse ? count - 1 - turn : turn; };
  copy_state(hidden, before, step_of(0));
  copy_state(cell, memory, step_of(0));
  steps.run(count, [&](int64_t turn, Piece piece) {
    const int64_t t = step_of(turn);
    const float* rows = at(before, t, piece) - piece.unit;
    for (int64_t gate = 0; gate < steps.gates(); ++gate) {
      if (!cell && gate == 2) {
        steps.multiply_gate(piece, gate, rows, width, nullptr, at(memory, t, piece), width);
      } else {
        steps.multiply_gate(piece, gate, rows, width, at(gates, t, piece) + gate * width,
                            at(activations, t, piece) + gate * width, gates.shape[2]);
      }
    }
    const auto next = [&](const View& each, const View& last) {
      return turn + 1 < count ? at(each, step_of(turn + 1), piece) : at(last, 0, piece);
    };
    for (; piece.rows > 0; ++piece.row, --piece.rows) {
      loop({piece.units, width, bias ? bias.as<float>() + piece.unit : nullptr, at(gates, t, piece),
            at(activations, t, piece), at(memory, t, piece), at(before, t, piece),
            at(out, t, piece), next(before, last_hidden), next(memory, last_cell)});
    }
  });
}

int64_t gated_steps_backward_scratch(const Context& /*ctx*/, const View& /*grad*/,
                                     const View& /*grad_hidden*/, const View& /*grad_cell*/,
                                     const View& weight, const View& /*activations*/,
                                     const View& /*memory*/, const View& /*before*/,
                                     bool /*reverse*/, const View& /*dgates*/,
                                     const View& /*dproduct*/, const View& /*dhidden*/,
                                     const View& /*dcell*/) {
  return Scratch::bytes_of<float>(packed_floats(weight));
}

void gated_steps_backward(const Context& ctx, const View& grad, const View& grad_hidden,
                          const View& grad_cell, const View& weight, const View& activations,
                          const View& memory, const View& before, bool reverse, const View& dgates,
                          const View& dproduct, const View& dhidden, const View& dcell) {
  const Steps steps(ctx, activations, weight, false);
  const auto loop = cell_loops(grad_cell.present).backward;
  const int64_t count = grad.shape[0];
  const int64_t width = grad.shape[2];
  const auto step_of = [&](int64_t turn) { return reverse ? turn : count - 1 - turn; };
  copy_state(grad_hidden, dhidden, 0);
  copy_state(grad_cell, dcell, 0);
  // A turn starts with the product of the turn before, which needs all of that turn's units.
  steps.run(count + 1, [&](int64_t turn, Piece piece) {
    for (int64_t gate = 0; turn > 0 && gate < steps.gates(); ++gate) {
      const float* rows = at(dproduct ? dproduct : dgates, step_of(turn - 1), piece) - piece.unit;
      float* sums = at(dhidden, 0, piece);
      steps.multiply_gate(piece, gate, rows + gate * width, dgates.shape[2], sums, sums, width);
    }
    const int64_t t = step_of(turn);
    for (; turn < count && piece.rows > 0; ++piece.row, --piece.rows) {
      loop({piece.units, width, at(grad, t, piece), at(activations, t, piece), at(memory, t, piece),
            at(before, t, piece), at(dgates, t, piece), at(dproduct, t, piece),
            at(dhidden, 0, piece), at(dcell, 0, piece)});
    }
  });
}

}  // namespace wherry::kernels
