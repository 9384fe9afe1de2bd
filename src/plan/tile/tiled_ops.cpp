// How each kind of op runs a tile at a time.
#include "plan/tile/tiles.h"
#include "schema/rules/optimizer.h"

namespace wherry::plan {
namespace {

// body(first, count) for the tiles of [0, total).
template <class Body>
void for_tiles(int64_t total, int64_t each, const Body& body) {
  for (int64_t first = 0; first < total; first += each) body(first, std::min(each, total - first));
}

class Slicer {
 public:
  Slicer(Program& program, const Tiles& cuts, const Op& op)
      : program_(program), cuts_(cuts), op_(op), build_(program, ops_) {
    build_.stand_for(op);
  }

  std::vector<Op> run() {
    const bool whole =
        op_.results.size() == op_.outputs.size() &&
        std::ranges::all_of(op_.outputs, [&](auto& u) { return program_.covers(u); });
    if (!whole) return through_windows();
    if (runs_flat(op_)) {
      slice_flat();
    } else if (const std::optional<Product> product = build_.as_product(op_)) {
      slice_product(*product);
    } else if (op_.is("embedding")) {
      slice_embedding();
    } else if (op_.is("embedding_backward")) {
      slice_embedding_backward();
    } else if (op_.is("vector_norm")) {
      slice_norm();
    }
    return ops_.empty() ? through_windows() : std::move(ops_);
  }

 private:
  // Whether the operand is a run of elements that crosses tiles, and only part of its value.
  bool straddles(const Use& use) const {
    return use.value != kNone && cuts_.tile_of(use) == kNone && use.layout->numel() > 0 &&
           use.layout->is_dense() && !program_.covers(use) &&
           cuts_.tile_bytes(use.value) % itemsize(use.layout->dtype) == 0;
  }

  Use window_for(const Use& use) {
    Layout layout = *use.layout;
    layout.offset = 0;
    return build_.fresh(layout);
  }

  // Copies between alike operands, a tile of `cut` at a time.
  void copy_by_tiles(const Use& from, const Use& to, const Use& cut, ValueId prior) {
    const int64_t each = cuts_.tile_bytes(cut.value) / itemsize(cut.layout->dtype);
    const int64_t before = cut.layout->offset % each, end = before + cut.layout->numel();
    PartialWrites parts(build_, to.value, ceil_div(end, each), prior);
    for_tiles(end, each, [&](int64_t start, int64_t count) {
      const int64_t first = std::max<int64_t>(start - before, 0);
      count = start + count - before - first;
      build_.copy(build_.flat(from, first, count), parts.next(build_.flat(to, first, count)));
    });
  }

  // The op works on copies of just those runs, so that their values are never needed whole.
  std::vector<Op> through_windows() {
    if (op_.results.size() != op_.outputs.size()) return {};
    Op op = op_;
    for (Use& input : op.inputs) {
      if (!straddles(input)) continue;
      const Use run = std::exchange(input, window_for(input));
      copy_by_tiles(run, input, run, kNone);
    }
    for (size_t k = 0; k < op.outputs.size(); ++k) {
      if (!straddles(op.outputs[k])) continue;
      op.outputs[k] = window_for(op.outputs[k]);
      op.results[k] = {op.outputs[k].value};
    }
    const std::vector<Use> written = op.outputs;
    build_.add(std::move(op));
    for (size_t k = 0; k < written.size(); ++k) {
      const Use& run = op_.outputs[k];
      if (straddles(run)) copy_by_tiles(written[k], run, run, op_.results[k].prior);
    }
    return std::move(ops_);
  }

  // How many of a matrix's rows are in each tile; 0 unless it is cut between rows.
  int64_t tile_rows(const Use& matrix) const {
    const int64_t elements = cuts_.tile_elements(matrix);
    if (elements == 0 || !matrix.layout->is_contiguous()) return 0;
    const int64_t width = matrix.layout->shape[1];
    return elements % width == 0 ? elements / width : 0;
  }
  int64_t tile_columns(const Use& matrix) const { return tile_rows(build_.transposed(matrix)); }

  // The drafts of an output. Where it replaces an input in its backing, they start from that input,
  // and each tile reads the latest.
  PartialWrites parts_for(const Use& output, int64_t count) {
    const BackingId backing = program_.values[output.value].backing;
    const auto old = std::ranges::find_if(op_.reads, [&](ValueId read) {
      return backing != kNone && program_.values[read].backing == backing;
    });
    return {build_, output.value, count, old == op_.reads.end() ? kNone : *old};
  }
  Use latest(Use input, const PartialWrites& parts) const {
    if (input.value == kNone || parts.latest() == kNone) return input;
    const BackingId backing = program_.values[input.value].backing;
    if (backing != kNone && backing == program_.values[parts.latest()].backing)
      input.value = parts.latest();
    return input;
  }

  void slice_flat() {
    const int64_t total = op_.outputs[0].layout->numel();
    int64_t each = 0;
    for (const auto* uses : {&op_.inputs, &op_.outputs}) {
      for (const Use& use : *uses) {
        if (use.layout->numel() == total) each = std::max(each, cuts_.tile_elements(use));
      }
    }
    const bool quantized = op_.is("adam8bit_update");
    if (each == 0 || (quantized && each % rules::kQuantizedBlock != 0)) return;
    std::vector<PartialWrites> results;
    for (const Use& out : op_.outputs) results.push_back(parts_for(out, ceil_div(total, each)));
    for_tiles(total, each, [&](int64_t first, int64_t count) {
      const auto piece = [&](const Use& use) {
        const int64_t elements = use.layout->numel();
        if (!use || use.layout->ndim() == 0) return use;
        if (elements == 1) return build_.flat(use, 0, 1);
        if (elements == total) return build_.flat(use, first, count);
        return build_.flat(use, first / rules::kQuantizedBlock,
                           ceil_div(count, rules::kQuantizedBlock));
      };
      Op tile = op_;
      for (Use& input : tile.inputs) {
        input = piece(input);
        for (const PartialWrites& parts : results) input = latest(input, parts);
      }
      for (size_t k = 0; k < results.size(); ++k) {
        const Target target = results[k].next(piece(op_.outputs[k]));
        tile.outputs[k] = target.use;
        tile.results[k] = {target.use.value, target.prior};
      }
      if (op_.is("full")) {
        Attrs attrs = *op_.attrs;
        attrs[op_.schema->attr_index("shape")] = Dims{count};
        tile.attrs = std::make_shared<const Attrs>(std::move(attrs));
      }
      build_.add(std::move(tile));
    });
  }

  void slice_product(const Product& p) {
    const Dims& shape = p.out.layout->shape;
    const DType dtype = p.out.layout->dtype;
    const int64_t rows = std::max({tile_rows(p.out), tile_rows(p.a), tile_rows(p.addend)});
    const int64_t columns = tile_columns(p.b);
    if (const int64_t each = rows > 0 ? rows : columns; each > 0) {
      const int64_t dim = rows > 0 ? 0 : 1;
      PartialWrites parts = parts_for(p.out, ceil_div(shape[dim], each));
      for_tiles(shape[dim], each, [&](int64_t first, int64_t count) {
        Product tile = p;
        (dim == 0 ? tile.a : tile.b) = build_.sliced(dim == 0 ? p.a : p.b, dim, first, count);
        if (dim == 1) tile.bias = build_.sliced(p.bias, 0, first, count);
        tile.addend = latest(build_.sliced(p.addend, dim, first, count), parts);
        build_.product(tile, dtype, parts.next(build_.sliced(p.out, dim, first, count)));
      });
      return;
    }
    const int64_t inner = p.b.layout->shape[0];
    const int64_t each = std::max(tile_rows(p.b), tile_columns(p.a));
    if (each == 0) return;
    Use total = p.addend;
    for_tiles(inner, each, [&](int64_t first, int64_t count) {
      const bool last = first + count == inner;
      const Product tile{build_.sliced(p.a, 1, first, count), build_.sliced(p.b, 0, first, count),
                         first == 0 ? p.bias : Use{}, total};
      total = last ? build_.product(tile, dtype, {p.out})
                   : build_.product(tile, rules::accumulator(dtype));
    });
  }

  void slice_embedding() {
    const Use& table = op_.input("weight");
    const int64_t rows = table.layout->shape[0];
    if (tile_rows(table) == 0) return;
    Use found;
    for_tiles(rows, tile_rows(table), [&](int64_t first, int64_t count) {
      found = build_.emit("embedding_part",
                          {build_.sliced(table, 0, first, count), op_.input("ids"), found},
                          {first, rows, op_.attr("dtype")},
                          first + count == rows ? Target{op_.outputs[0]} : Target{});
    });
  }

  void slice_embedding_backward() {
    const Use& out = op_.outputs[0];
    const int64_t each = std::max(tile_rows(out), tile_rows(op_.input("table")));
    if (each == 0) return;
    PartialWrites parts = parts_for(out, ceil_div(out.layout->shape[0], each));
    for_tiles(out.layout->shape[0], each, [&](int64_t first, int64_t count) {
      const Use table = latest(build_.sliced(op_.input("table"), 0, first, count), parts);
      build_.emit("embedding_part_backward", {table, op_.input("grad"), op_.input("ids")},
                  {first, op_.attr("padding_idx")},
                  parts.next(build_.sliced(out, 0, first, count)));
    });
  }

  // The norm of the tiles' norms is the whole's, for every order but zero.
  void slice_norm() {
    const Use& x = op_.inputs[0];
    const Attr& order = op_.attr("ord");
    const int64_t each = cuts_.tile_elements(x);
    if (each == 0 || op_.outputs[0].layout->numel() != 1 || std::get<double>(order) == 0) return;
    std::vector<Use> norms;
    for_tiles(x.layout->numel(), each, [&](int64_t first, int64_t count) {
      norms.push_back(
          build_.emit("vector_norm", {build_.flat(x, first, count)}, {Dims{0}, order, true}));
    });
    build_.emit("vector_norm", {build_.emit("cat", norms, {int64_t{0}})}, {Dims{0}, order, true},
                {build_.flat(op_.outputs[0], 0, 1)});
  }

  Program& program_;
  const Tiles& cuts_;
  const Op& op_;
  std::vector<Op> ops_;
  Builder build_;
};

}  // namespace

std::vector<Op> tiled(Program& program, const Tiles& cuts, const Op& op) {
  return Slicer(program, cuts, op).run();
}

}  // namespace wherry::plan
