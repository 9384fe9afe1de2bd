#include "kernels/pointwise/elementwise.h"

#include "kernels/pointwise/tiling.h"

namespace wherry::kernels {
namespace {

constexpr int64_t kBlock = 1024;
constexpr int64_t kCopyTile = 4096;
// Threads share dense work in whole cache lines.
constexpr int64_t kLine = 64;

using Blocks = std::array<void*, kMaxOperands>;

bool is_block(const Plane& plane, const Tile& tile, DType type) {
  return plane.dtype == type && (tile.columns == 1 || plane.column_step == 1) &&
         (tile.rows == 1 || plane.row_step == tile.columns);
}

// One operand's tile as a dense block: its own memory where that will do, and otherwise a copy.
class Stage {
 public:
  void* read(const Plane& from, const Tile& tile, DType rounded, DType type) {
    if (rounded == from.dtype && is_block(from, tile, type)) return from.data;
    // A broadcast input gives the same tile again and again.
    if (from.data == source_ && tile.rows == rows_ && tile.columns == columns_) return bytes_;
    source_ = from.data;
    rows_ = tile.rows;
    columns_ = tile.columns;
    if (rounded == from.dtype || rounded == type) {
      convert(from, own(tile, type), tile.rows, tile.columns);
    } else {
      Stage narrow;
      convert(from, narrow.own(tile, rounded), tile.rows, tile.columns);
      convert(narrow.bytes_, rounded, bytes_, type, tile.size());
    }
    return bytes_;
  }

  void forget() { source_ = nullptr; }
  void* buffer() { return bytes_; }

  // Where to compute an output. Call flush() afterwards.
  void* target(const Plane& to, const Tile& tile, DType type) {
    return is_block(to, tile, type) ? to.data : bytes_;
  }
  void flush(const Plane& to, const Tile& tile, DType type) {
    if (!is_block(to, tile, type)) convert(own(tile, type), to, tile.rows, tile.columns);
  }

 private:
  Plane own(const Tile& tile, DType type) { return {bytes_, type, tile.columns, 1}; }

  alignas(kLine) std::byte bytes_[kBlock * sizeof(double)];
  const std::byte* source_ = nullptr;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

DType block_type(const Loop& loop, int operand) {
  if (operand < loop.outputs) return loop.output;
  return loop.masked && operand == loop.outputs ? DType::Bool : loop.input;
}

// The dtype that an input passes through on its way to a block.
DType rounded_type(const Context& ctx, const Loop& loop, const View& x) {
  const bool spared = x.ndim() == 0 && is_floating(ctx.dtype) && !loop.rounds_numbers;
  return spared || x.dtype == DType::Bool ? x.dtype : ctx.dtype;
}

bool lies_like(const View& x, const View& model) {
  return x.shape == model.shape && x.strides == model.strides;
}

bool needs_no_staging(const Context& ctx, const Loop& loop, std::span<const View> operands) {
  if (ctx.dtype != loop.input) return false;
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (operands[i].dtype != block_type(loop, i)) return false;
    if (i > 0 && !lies_like(operands[i], operands[0])) return false;
  }
  return operands[0].is_contiguous() || operands[0].is_dense();
}

void run_dense(const Context& ctx, const Loop& loop, std::span<const View> operands) {
  const int64_t count = operands[0].numel();
  const int64_t grain = grain_for(kLine * loop.work);
  parallel_for(ctx, ceil_div(count, kLine), grain, [&](int64_t begin, int64_t end) {
    Blocks blocks{};
    for (size_t i = 0; i < operands.size(); ++i) {
      blocks[i] = operands[i].data + begin * kLine * itemsize(operands[i].dtype);
    }
    loop.row(blocks.data(), std::min(end * kLine, count) - begin * kLine);
  });
}

void run_tiled(const Context& ctx, const Loop& loop, std::span<const View> operands) {
  const Tiling tiling(operands[0], operands.subspan(1), kBlock);
  parallel_for(ctx, tiling.count(), tiling.grain(loop.work), [&](int64_t begin, int64_t end) {
    std::array<Stage, kMaxOperands> stages;
    tiling.visit(begin, end, [&](const Tile& tile) {
      Blocks blocks{};
      for (int i = 0; i < std::ssize(operands); ++i) {
        const Plane plane = tiling.plane(operands[i], tile);
        const DType type = block_type(loop, i);
        blocks[i] = i < loop.outputs
                        ? stages[i].target(plane, tile, type)
                        : stages[i].read(plane, tile, rounded_type(ctx, loop, operands[i]), type);
      }
      loop.row(blocks.data(), tile.size());
      for (int i = 0; i < loop.outputs; ++i) {
        stages[i].flush(tiling.plane(operands[i], tile), tile, loop.output);
      }
    });
  });
}

}  // namespace

void elementwise(const Context& ctx, const Loop& loop, std::initializer_list<View> operands) {
  const std::span all(operands.begin(), operands.size());
  if (needs_no_staging(ctx, loop, all)) {
    run_dense(ctx, loop, all);
  } else {
    run_tiled(ctx, loop, all);
  }
}

void fold(const Context& ctx, const Loop& loop, std::span<const View> terms, const View& out) {
  if (terms.size() == 1) return copy_elements(ctx, terms[0], out);
  if (terms.size() == 2) return elementwise(ctx, loop, {out, terms[0], terms[1]});
  const Tiling tiling(out, terms, kBlock);
  const int64_t grain = tiling.grain(loop.work * std::ssize(terms) / 2);
  parallel_for(ctx, tiling.count(), grain, [&](int64_t begin, int64_t end) {
    Stage total;
    Stage term;
    tiling.visit(begin, end, [&](const Tile& tile) {
      const auto read = [&](Stage& stage, const View& x) {
        stage.forget();
        return stage.read(tiling.plane(x, tile), tile, rounded_type(ctx, loop, x), loop.input);
      };
      // The output may lie on any term, so only the last step writes to it.
      const Plane result = tiling.plane(out, tile);
      void* so_far = read(total, terms[0]);
      for (size_t i = 1; i < terms.size(); ++i) {
        void* to = i + 1 < terms.size() ? total.buffer() : total.target(result, tile, loop.output);
        const Blocks blocks{to, so_far, read(term, terms[i])};
        loop.row(blocks.data(), tile.size());
        so_far = to;
      }
      total.flush(result, tile, loop.output);
    });
  });
}

void copy_elements(const Context& ctx, const View& from, const View& to) {
  const int64_t count = to.numel();
  const bool uniform = from.ndim() == 0;
  if (count <= kCopyTile && (uniform || lies_like(from, to)) && to.is_contiguous()) {
    return convert(from.data, from.dtype, uniform ? 0 : 1, to.data, to.dtype, 1, count);
  }
  if (from.data == to.data && from.dtype == to.dtype && lies_like(from, to)) return;
  const Tiling tiling(to, {&from, 1}, kCopyTile);
  parallel_for(ctx, tiling.count(), tiling.grain(1), [&](int64_t begin, int64_t end) {
    tiling.visit(begin, end, [&](const Tile& tile) {
      convert(tiling.plane(from, tile), tiling.plane(to, tile), tile.rows, tile.columns);
    });
  });
}

}  // namespace wherry::kernels
