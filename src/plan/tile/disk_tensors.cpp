// Cuts large tensors on disk along their rows, with their gradients and the ops that use them.
#include "core/system/process.h"
#include "plan/ir/tile_sizes.h"
#include "plan/rewrite/rewrite.h"
#include "plan/tile/tiling.h"

namespace wherry::plan {
namespace {

// The dimension whose elements lie furthest apart.
int64_t outermost(const Layout& layout) {
  int64_t found = 0;
  for (int64_t dim = 1; dim < layout.ndim(); ++dim) {
    const bool further = layout.strides[dim] > layout.strides[found] || layout.shape[found] == 1;
    if (layout.shape[dim] > 1 && further) found = dim;
  }
  return found;
}

std::optional<Cut> cut_by_rows(const Value& value, const Variant& variant) {
  const Layout& layout = *value.layout;
  if (layout.numel() < 2 || layout.nbytes() != value.bytes || !layout.is_dense()) return {};
  const int64_t rows = layout.shape[outermost(layout)];
  const int64_t each = rows_on_disk(variant, rows, layout.numel() / rows);
  if (each == rows) return {};
  return Cut{.extent = rows, .inner = value.bytes / rows, .each = each};
}

// As a large gradient is, on its way to other ranks.
bool is_sent_in_parts(const Program& program, const Flow& flow, ValueId value) {
  return std::ranges::any_of(flow.readers[value], [&](OpId reader) {
    const Op& op = program.ops[reader];
    return op.schema->collective && std::ranges::any_of(op.inputs, [&](const Use& use) {
             return use.value == value && !program.covers(use);
           });
  });
}

// The op's cut that follows that of one operand's value.
std::optional<OpCut> cut_following(const Op& op, size_t position, const Cut& cut,
                                   bool& lacks_axis) {
  const Crossing crossing = crossing_of(*operand_at(op, position).layout, cut);
  if (crossing.kind != Crossing::Along || crossing.cut.tiles().size() == 1) return {};
  Split split = split_of(op);
  const std::optional<size_t> axis = axis_at(split, position, crossing.dim);
  lacks_axis = !axis;
  int64_t factor = 0;
  return axis ? cut_op(op, std::move(split), *axis, crossing.cut, factor) : std::nullopt;
}

class Spread {
 public:
  Spread(const Program& program, const Variant& variant, std::vector<OpId>& blocked)
      : program_(program), flow_(program), blocked_(blocked) {
    std::vector<std::optional<Cut>> of_backing(program.backings.size());
    for (const Value& value : program.values) {
      if (value.backing == kNone || !program.backings[value.backing].on_disk) continue;
      if (!of_backing[value.backing]) of_backing[value.backing] = cut_by_rows(value, variant);
    }
    for (ValueId id = 0; id < std::ssize(program.values); ++id) {
      const Value& value = program.values[id];
      if (flow_.producer[id] == kNone && flow_.readers[id].empty()) continue;
      std::optional<Cut> cut;
      if (value.backing != kNone) {
        cut = of_backing[value.backing];
      } else if (is_sent_in_parts(program, flow_, id)) {
        cut = cut_by_rows(value, variant);
      }
      if (cut && cuts_.emplace(id, *cut).second) reached_.push_back(id);
    }
  }

  ValueCuts run() {
    for (size_t i = 0; i < reached_.size(); ++i) {
      const ValueId value = reached_[i];
      if (flow_.producer[value] != kNone) visit(flow_.producer[value], value);
      for (const OpId reader : flow_.readers[value]) visit(reader, value);
    }
    return std::move(cuts_);
  }

 private:
  void reach(ValueId value, const Cut& cut) {
    if (value == kNone || program_.values[value].backing != kNone) return;
    if (cuts_.emplace(value, cut).second) reached_.push_back(value);
  }

  void visit(OpId id, ValueId value) {
    const Op& op = program_.ops[id];
    const Cut cut = cuts_.at(value);
    for (const auto& [result, prior] : op.results) {
      if (result == value || prior == value) reach(result == value ? prior : result, cut);
    }
    for (size_t position = 0; position < operand_count(op); ++position) {
      const Use& known = operand_at(op, position);
      if (known.value != value) continue;
      bool lacks_axis = false;
      const std::optional<OpCut> found = cut_following(op, position, cut, lacks_axis);
      if (lacks_axis && can_decompose(program_, op)) blocked_.push_back(id);
      if (found && program_.covers(known)) reach_companions(op, *found, position);
    }
  }

  // The operands of the same shape, as a weight's gradient and state are.
  void reach_companions(const Op& op, const OpCut& cut, size_t known) {
    for (size_t position = 0; position < operand_count(op); ++position) {
      const Use& use = operand_at(op, position);
      const AxisDim at = cut.dim_of(position);
      if (use.value == kNone || !at || !program_.covers(use) ||
          use.layout->shape != operand_at(op, known).layout->shape) {
        continue;
      }
      const auto found =
          cut_of_value(*use.layout, at.dim, cut.cut, program_.values[use.value].bytes);
      if (found && found->outer == 1) reach(use.value, *found);
    }
  }

  const Program& program_;
  Flow flow_;
  std::vector<OpId>& blocked_;
  ValueCuts cuts_;
  std::vector<ValueId> reached_;
};

}  // namespace

ValueCuts cuts_on_disk(const Program& program, const Variant& variant, std::vector<OpId>& blocked) {
  if (std::ranges::none_of(program.backings, &Backing::on_disk)) return {};
  return Spread(program, variant, blocked).run();
}

void tile_disk_tensors(Program& program, const Variant& variant) {
  std::vector<OpId> blocked;
  Tiling tiling{.values = cuts_on_disk(program, variant, blocked)};
  while (!blocked.empty()) {
    decompose(program, std::exchange(blocked, {}));
    tiling.values = cuts_on_disk(program, variant, blocked);
  }
  if (tiling.values.empty()) return;
  std::vector<bool> noted(program.backings.size());
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    const Op& op = program.ops[id];
    // The outputs first, so that each of their tiles is written once.
    for (size_t position = operand_count(op); position-- > 0;) {
      const auto cut = tiling.values.find(operand_at(op, position).value);
      if (cut == tiling.values.end()) continue;
      const Value& value = program.values[cut->first];
      if (value.backing != kNone && !noted[value.backing]) {
        noted[value.backing] = true;
        program.notes.push_back(
            {"spill", op.node,
             fmt::format("a tensor of {} on disk is used in {} tiles", format_size(value.bytes),
                         cut->second.tiles().size())});
      }
      bool lacks_axis = false;
      if (tiling.ops.contains(id)) continue;
      if (auto found = cut_following(op, position, cut->second, lacks_axis)) {
        tiling.ops.emplace(id, std::move(*found));
      }
    }
  }
  apply_tiling(program, tiling);
}

}  // namespace wherry::plan
