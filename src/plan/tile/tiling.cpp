#include "plan/tile/tiling.h"

#include "schema/rules.h"

namespace wherry::plan {
namespace {

bool is_narrow(DType dtype) { return is_floating(dtype) && rules::accumulator(dtype) != dtype; }

// One tile's part of an operand. Where the cut has an outer part, `view` has a dimension for it.
struct Part {
  Use view;
  Dims shape;
  int64_t dim = 0;

  // Under `shape`, if the strides allow.
  std::optional<Layout> merged(Layout layout) const {
    if (layout.ndim() == shape.size()) return layout;
    const int64_t outer = layout.strides[dim];
    const int64_t run = layout.shape[dim + 1];
    if (run > 1 && outer != run * layout.strides[dim + 1]) return {};
    layout.strides = layout.strides.without(run > 1 ? dim : dim + 1);
    layout.shape = shape;
    return layout;
  }
  // The inverse, which any strides allow.
  Layout unmerged(Layout layout) const {
    if (view.layout->ndim() == shape.size()) return layout;
    layout.shape = view.layout->shape;
    layout.strides = layout.strides.inserted(dim, layout.shape[dim + 1] * layout.strides[dim]);
    return layout;
  }
};

// Emits one op, a tile at a time. An op that is not cut has one tile.
class OpTiler {
 public:
  OpTiler(Program& program, const Flow& flow, const Tiling& tiling, TileStore& store,
          Builder& build, Op op, const OpCut* cut)
      : program_(program),
        store_(store),
        build_(build),
        op_(std::move(op)),
        cut_(cut != nullptr && is_cut_in_blocks(*cut) ? cut : nullptr),
        tiles_(cut == nullptr ? Range{0, 1} : cut->cut.tiles()),
        totals_(op_.outputs.size()) {
    if (tiles_.size() == 1) cut_ = nullptr;
    if (cut_ == nullptr) tiles_.begin = tiles_.end - 1;
    for (const Result& result : op_.results) {
      const ValueId prior = cut_ == nullptr ? result.prior : overwritten_by(result, flow, tiling);
      store_.begin(result.value, prior);
      if (cut_ != nullptr && prior != kNone) in_place_.push_back({result.value, prior});
    }
  }

  Range tiles() const { return tiles_; }

  void emit(int64_t tile) {
    if (tile < tiles_.begin || tile >= tiles_.end) return;
    tile_ = tile;
    build_.stand_for(op_);
    Op op = op_;
    for (size_t i = 0; i < op.inputs.size(); ++i) op.inputs[i] = input(i);
    if (cut_ != nullptr) {
      set_attributes(op);
      build_.infer(op);
    }
    std::vector<TileStore::Write> writes(op.outputs.size());
    std::vector<bool> direct(op.outputs.size());
    op.results.clear();
    for (size_t k = 0; k < op.outputs.size(); ++k) {
      if (op_.outputs[k].value == kNone) continue;
      if (!is_summed(k) || (is_carried(k) && is_last())) writes[k] = open(k);
      direct[k] = aim(op, k, writes[k].target);
    }
    const std::vector<Use> made = op.outputs;
    build_.add(std::move(op));
    for (size_t k = 0; k < made.size(); ++k) {
      if (op_.outputs[k].value == kNone) continue;
      if (!writes[k].target.use) {
        combine(k, made[k]);
        continue;
      }
      if (!direct[k]) {
        const Layout from = output_part(k).unmerged(*made[k].layout);
        build_.copy({made[k].value, program_.pooled(from)}, writes[k].target);
      }
      store_.close(writes[k]);
    }
  }

 private:
  bool is_first() const { return tile_ == tiles_.begin; }
  bool is_last() const { return tile_ + 1 == tiles_.end; }
  Range indices() const { return cut_->cut.indices(tile_); }
  bool is_summed(size_t output) const { return cut_ != nullptr && !cut_->axis().outputs[output]; }
  int64_t elements_per_index(const OpCut& cut) const {
    return op_.inputs[0].layout->numel() / cut.cut.extent;
  }

  // False if a tile would end inside a block of an operand that has an element for each.
  bool is_cut_in_blocks(const OpCut& cut) const {
    return std::ranges::all_of(cut.axis().inputs, [&](const AxisDim& dim) {
      if (dim.block == 0) return true;
      const int64_t elements = elements_per_index(cut);
      return cut.cut.each * elements % dim.block == 0 && cut.cut.start * elements % dim.block == 0;
    });
  }

  std::optional<size_t> dtype_attr() const {
    const auto found = std::ranges::find_if(
        *op_.attrs, [](const Attr& attr) { return std::holds_alternative<DType>(attr); });
    if (found == op_.attrs->end()) return {};
    return found - op_.attrs->begin();
  }

  // Whether each tile takes the result so far. A sum that the op could store only in 16 bits would
  // be rounded once for each tile, so it is kept apart if the op can do without it.
  bool is_carried(size_t output) const {
    const std::optional<size_t> carry = cut_->split.carry;
    if (output != 0 || !carry || !is_summed(0)) return false;
    const auto argument =
        std::ranges::find(op_.schema->arguments, op_.schema->tensors[*carry], &Argument::name);
    return !is_narrow(op_.outputs[0].layout->dtype) || dtype_attr() ||
           argument->type != ArgType::OptionalTensor;
  }

  // What a result that is written in parts starts from. If it may take an input's memory, that is
  // the input, so that the two are never both whole.
  ValueId overwritten_by(const Result& result, const Flow& flow, const Tiling& tiling) const {
    if (result.prior != kNone) return result.prior;
    const auto output = static_cast<size_t>(
        std::ranges::find(op_.outputs, result.value, &Use::value) - op_.outputs.begin());
    const BackingId backing = program_.values[result.value].backing;
    if (is_summed(output)) return kNone;
    for (const ValueId read : op_.reads) {
      if (backing != kNone && program_.values[read].backing == backing) return read;
    }
    if (backing != kNone || tiling.values.contains(result.value)) return kNone;
    for (const Overlay& overlay : op_.overlays) {
      const ValueId read = op_.reads[overlay.read];
      if (op_.results[overlay.result].value == result.value && flow.readers[read].size() == 1 &&
          program_.values[read].backing == kNone && !tiling.values.contains(read) &&
          op_.results.size() == 1) {
        return read;
      }
    }
    return kNone;
  }

  Part part_of(const Use& use, AxisDim at) const {
    if (!at || !use) return {use, use.layout->shape};
    const Cut& cut = cut_->cut;
    Layout layout = *use.layout;
    const int64_t stride = layout.strides[at.dim];
    const int64_t inner =
        at.block > 0 ? elements_per_index(*cut_) : layout.shape[at.dim] / (cut.outer * cut.extent);
    const int64_t block = std::max<int64_t>(at.block, 1);
    const int64_t first = indices().begin * inner / block;
    layout.shape[at.dim] = ceil_div(indices().end * inner, block) - first;
    layout.offset += first * stride;
    const Dims shape = layout.shape.with(at.dim, cut.outer * layout.shape[at.dim]);
    if (use.value == kNone) {
      layout = strided_layout(shape, dense_strides_like(shape, layout.strides), layout.dtype);
    } else if (cut.outer > 1) {
      layout.shape = layout.shape.inserted(at.dim, cut.outer);
      layout.strides = layout.strides.inserted(at.dim, cut.extent * inner * stride);
    }
    return {{use.value, program_.pooled(layout)}, shape, at.dim};
  }

  Part output_part(size_t k) const {
    return part_of(op_.outputs[k], cut_ == nullptr ? AxisDim{} : cut_->axis().outputs[k]);
  }

  Use input(size_t i) {
    if (cut_ == nullptr) return store_.read(op_.inputs[i]);
    if (is_summed(0) && !is_first() && cut_->split.added[i]) {
      return cut_->split.carry == i && is_carried(0) ? totals_[0].back() : Use{};
    }
    Part part = part_of(op_.inputs[i], cut_->axis().inputs[i]);
    const auto written = std::ranges::find(in_place_, part.view.value, &Result::prior);
    if (written != in_place_.end()) part.view.value = written->value;
    const Use found = store_.read(part.view, written == in_place_.end());
    if (const std::optional<Layout> merged = part.merged(*found.layout)) {
      return {found.value, program_.pooled(*merged)};
    }
    const Use packed = build_.fresh(contiguous_layout(part.shape, found.layout->dtype));
    build_.copy(found, {{packed.value, program_.pooled(part.unmerged(*packed.layout))}});
    return packed;
  }

  void set_attributes(Op& op) const {
    const Axis& axis = cut_->axis();
    const Cut& cut = cut_->cut;
    const int64_t first = indices().begin * cut.inner;
    if (op.gate.count != kNone && axis.inputs[0].dim == op.gate.dim) op.gate.above += first;
    Attrs attrs = *op.attrs;
    bool changed = true;
    if (axis.start_attr) {
      std::get<int64_t>(attrs[*axis.start_attr]) += axis.start_sign * first;
    } else if (cut_->split.shape_attr) {
      attrs[*cut_->split.shape_attr] = output_part(0).shape;
    } else {
      changed = false;
    }
    const std::optional<size_t> dtype = dtype_attr();
    if (dtype && is_carried(0) && !is_last() && is_narrow(std::get<DType>(attrs[*dtype]))) {
      attrs[*dtype] = rules::accumulator(std::get<DType>(attrs[*dtype]));
      changed = true;
    }
    Random* random = attrs.empty() ? nullptr : std::get_if<Random>(&attrs.back());
    if (random != nullptr && !is_summed(0)) {
      const Dims& shape = op_.outputs[0].layout->shape;
      const int64_t period = shape.from(axis.outputs[0].dim).product() / cut.outer;
      const int64_t inner = period / cut.extent;
      random->first += indices().begin * inner;
      random->run = indices().size() * inner;
      random->gap = period == shape.product() ? 0 : period - random->run;
      changed = true;
    }
    if (changed) op.attrs = std::make_shared<const Attrs>(std::move(attrs));
  }

  TileStore::Write open(size_t k) {
    // Outputs that are parts of one value are put there one after another, once the op has run.
    if (std::ranges::count(op_.outputs, op_.outputs[k].value, &Use::value) > 1) return {};
    return store_.open(output_part(k).view, is_last());
  }

  // Points an output at the target if the kernel can write there, and else at a value of its own.
  bool aim(Op& op, size_t k, const Target& target) {
    Layout own = *op.outputs[k].layout;
    const std::optional<Layout> wanted =
        target.use ? output_part(k).merged(*target.use.layout) : std::nullopt;
    const bool direct = wanted && (cut_ == nullptr || op.schema->elementwise ||
                                   (own.dtype == wanted->dtype && indexed_alike(own, *wanted)));
    if (direct) {
      op.outputs[k] = {target.use.value, program_.pooled(*wanted)};
      if (program_.covers(op.outputs[k])) {
        program_.values[target.use.value].layout = op.outputs[k].layout;
      }
    } else {
      if (!own.is_dense()) own.strides = dense_strides_like(own.shape, own.strides);
      own.offset = 0;
      op.outputs[k] = build_.fresh(own);
    }
    op.results.push_back({op.outputs[k].value, direct ? target.prior : kNone});
    return direct;
  }

  void combine(size_t k, const Use& part) {
    std::vector<Use>& totals = totals_[k];
    const Combine how = cut_ == nullptr ? Combine::Sum : cut_->axis().combine;
    const DType dtype = part.layout->dtype;
    const DType wide = is_narrow(dtype) ? rules::accumulator(dtype) : dtype;
    if (cut_ == nullptr || is_carried(k) || how == Combine::Repeat) {
      totals.push_back(part);
    } else if (how == Combine::Sum && is_first()) {
      totals = {dtype == wide ? part : build_.emit("cast", {part}, {wide})};
    } else {
      if (is_first()) totals = {build_.emit("full", {}, {part.layout->shape, Scalar(0), wide})};
      const double share =
          static_cast<double>(indices().size()) / static_cast<double>(cut_->cut.extent);
      totals = {build_.emit("add", {totals[0], part},
                            {how == Combine::Mean ? Scalar(share) : Scalar(1)})};
    }
    if (!is_last()) return;
    const Use total = how == Combine::Repeat ? repeated_on(totals) : totals.back();
    const bool comes_again =
        std::ranges::any_of(std::span(op_.outputs).subspan(k + 1),
                            [&](const Use& later) { return later.value == op_.outputs[k].value; });
    const TileStore::Write write = store_.open(op_.outputs[k], !comes_again);
    build_.copy(total, write.target);
    store_.close(write);
  }

  // The op, on an input that has one element for each tile along the axis.
  Use repeated_on(std::vector<Use> parts) {
    const int64_t each = parts[0].layout->numel();
    Dims shape = Dims::filled(op_.inputs[0].layout->ndim(), 1);
    for (const Axis& axis : cut_->split.axes) {
      if (axis.outputs[0]) shape[axis.inputs[0].dim] = axis.extent;
    }
    for (Use& part : parts) part = build_.flat(part, 0, each);
    const int64_t dim = cut_->axis().inputs[0].dim;
    const Use stacked =
        build_.with(build_.emit("cat", parts, {int64_t{0}}), shape.with(dim, std::ssize(parts)),
                    contiguous_strides(shape).with(dim, each));
    return build_.emit(op_.schema->name, {stacked}, *op_.attrs);
  }

  Program& program_;
  TileStore& store_;
  Builder& build_;
  Op op_;
  const OpCut* cut_;
  Range tiles_;
  int64_t tile_ = 0;
  std::vector<Result> in_place_;          // Reads of the prior are reads of the value so far.
  std::vector<std::vector<Use>> totals_;  // For each output that lacks the axis.
};

bool touches_tiles(const Op& op, const Tiling& tiling) {
  const auto is_cut = [&](ValueId value) { return tiling.values.contains(value); };
  return std::ranges::any_of(op.reads, is_cut) ||
         std::ranges::any_of(op.results, is_cut, &Result::value);
}

}  // namespace

void apply_tiling(Program& program, const Tiling& tiling) {
  const Flow flow(program);
  std::vector<Op> old = std::exchange(program.ops, {});
  Builder build(program, program.ops);
  TileStore store(program, tiling.values, build);
  const auto emit = [&](std::span<const OpId> loop) {
    if (!tiling.ops.contains(loop[0]) && !touches_tiles(old[loop[0]], tiling)) {
      return program.ops.push_back(std::move(old[loop[0]]));
    }
    std::vector<OpTiler> tilers;
    tilers.reserve(loop.size());
    for (const OpId id : loop) {
      const auto cut = tiling.ops.find(id);
      tilers.emplace_back(program, flow, tiling, store, build, std::move(old[id]),
                          cut == tiling.ops.end() ? nullptr : &cut->second);
    }
    Range tiles = tilers[0].tiles();
    for (const OpTiler& tiler : tilers) {
      tiles = {std::min(tiles.begin, tiler.tiles().begin), std::max(tiles.end, tiler.tiles().end)};
    }
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const size_t first = program.ops.size();
      for (OpTiler& tiler : tilers) tiler.emit(tile);
      if (tiling.loops.empty() || tiles.size() == 1) continue;
      ++program.iterations;
      for (Op& op : std::span(program.ops).subspan(first)) op.iteration = program.iterations;
    }
  };
  for (const Loop& loop : tiling.loops) emit(loop);
  for (OpId id = 0; tiling.loops.empty() && id < std::ssize(old); ++id) emit({&id, 1});
  store.finish();
  number_versions(program);
  remove_dead_ops(program);
}

}  // namespace wherry::plan
