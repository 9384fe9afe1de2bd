#include "plan/tile/region.h"

#include <unordered_set>

#include "plan/ir/cost.h"

namespace wherry::plan {
namespace {

// Ops on small values are cut to join two loops only if they are this small a part of the work.
constexpr double kMostBridgingShare = 0.25;
// Where forward and backward lie far apart, a detour this short is still cut, as a low-rank one is.
constexpr int64_t kShortBridge = 3;

// How an op uses a value that is cut.
enum class Need : uint8_t {
  TileByTile,  // Its tile k touches the value's tile k.
  InParts,     // It never needs much of the value at once.
  Whole,
};

class Growth {
 public:
  Growth(const Analysis& analysis, int64_t large_bytes, const std::vector<bool>& bridge)
      : analysis_(analysis),
        program_(analysis.program),
        flow_(analysis.flow),
        large_bytes_(large_bytes),
        bridge_(bridge) {}

  Region run(ValueId seed, const Cut& cut) {
    region_.values.emplace(seed, cut);
    follow(seed);
    for (size_t i = 0; i < followed_.size(); ++i) {
      const ValueId value = followed_[i];
      visit(flow_.producer[value], value);
      for (const OpId reader : flow_.readers[value]) visit(reader, value);
    }
    leave_whole();
    arrange_loops();
    return std::move(region_);
  }

 private:
  bool is_large(ValueId value) const { return program_.values[value].bytes > large_bytes_; }

  bool is_followed(ValueId value) const {
    const std::vector<OpId>& readers = flow_.readers[value];
    const OpId producer = flow_.producer[value];
    const auto in_loss = [&](OpId op) { return program_.ops[op].in_loss; };
    const auto bridges = [&](OpId op) { return !bridge_.empty() && bridge_[op]; };
    return (is_large(value) && !program_.values[value].is_settled) ||
           (in_loss(producer) && std::ranges::all_of(readers, in_loss)) || bridges(producer) ||
           std::ranges::any_of(readers, bridges);
  }

  void follow(ValueId value) {
    if (seen_.insert(value).second) followed_.push_back(value);
  }

  void reach(ValueId value, const Cut& cut) {
    if (value == kNone || program_.values[value].backing != kNone) return;
    region_.values.emplace(value, cut);
    if (is_followed(value)) follow(value);
  }

  void visit(OpId id, ValueId value) {
    const Op& op = program_.ops[id];
    const Cut cut = region_.values.at(value);
    for (const auto& [result, prior] : op.results) {
      if (result == value || prior == value) reach(result == value ? prior : result, cut);
    }
    for (size_t position = 0; position < operand_count(op); ++position) {
      if (operand_at(op, position).value != value || region_.ops.contains(id)) continue;
      const Crossing crossing = crossing_of(*operand_at(op, position).layout, cut);
      int64_t factor = crossing.factor;
      if (crossing.kind == Crossing::Along) {
        Split split = split_of(op);
        if (const std::optional<size_t> axis = axis_at(split, position, crossing.dim)) {
          if (auto found = cut_op(op, std::move(split), *axis, crossing.cut, factor)) {
            join(id, std::move(*found));
          }
        } else if (!bridge_.empty() && bridge_[id] && !is_large(value)) {
          region_.separators.push_back(id);
        }
      }
      if (factor > 1 && is_large(value)) region_.factors.push_back(factor);
    }
  }

  void join(OpId id, OpCut found) {
    const Op& op = program_.ops[id];
    const OpCut& cut = region_.ops.emplace(id, std::move(found)).first->second;
    for (size_t position = 0; position < operand_count(op); ++position) {
      const Use& use = operand_at(op, position);
      const AxisDim at = cut.dim_of(position);
      if (use.value == kNone || !at || at.block > 0) continue;
      const int64_t bytes = program_.values[use.value].bytes;
      if (const auto of_value = cut_of_value(*use.layout, at.dim, cut.cut, bytes)) {
        reach(use.value, *of_value);
      }
    }
  }

  Need use_at(OpId id, size_t position) const {
    const Use& use = operand_at(program_.ops[id], position);
    const Cut& cut = region_.values.at(use.value);
    const Crossing crossing = crossing_of(*use.layout, cut);
    if (crossing.kind == Crossing::Inside) return Need::InParts;
    const auto found = region_.ops.find(id);
    if (crossing.kind == Crossing::Along && found != region_.ops.end()) {
      const Cut& of_op = found->second.cut;
      if (found->second.dim_of(position).dim == crossing.dim && of_op.outer == crossing.cut.outer &&
          of_op.extent == crossing.cut.extent) {
        if (of_op.start == crossing.cut.start) return Need::TileByTile;
        if (cut.outer == 1) return Need::InParts;
      }
    }
    const bool is_short = 8 * use.layout->extent().size() <= program_.values[use.value].bytes;
    return is_short && cut.outer == 1 ? Need::InParts : Need::Whole;
  }

  // The worst of the op's uses of the value. A prior is used as its result is.
  Need use_by(OpId id, ValueId value, Obstacle* obstacle = nullptr) const {
    const Op& op = program_.ops[id];
    Need worst = Need::TileByTile;
    for (const auto& [result, prior] : op.results) {
      if (prior != value) continue;
      const auto found = region_.values.find(result);
      const bool alike = found != region_.values.end() && found->second == region_.values.at(value);
      worst = alike ? use_by(id, result, obstacle) : Need::Whole;
    }
    for (size_t position = 0; position < operand_count(op); ++position) {
      const Use& use = operand_at(op, position);
      if (use.value != value) continue;
      const Need here = use_at(id, position);
      worst = std::max(worst, here);
      if (here != Need::Whole || obstacle == nullptr) continue;
      const Crossing crossing = crossing_of(*use.layout, region_.values.at(value));
      const bool lacks_axis =
          crossing.kind == Crossing::Along && !axis_at(split_of(op), position, crossing.dim);
      *obstacle = {value, id, position, lacks_axis ? crossing.dim : kNone};
    }
    return worst;
  }

  // A large value that some op needs whole gains nothing from tiles. A small one is cut where it
  // passes between ops that are, since it is cheap to put together.
  void leave_whole() {
    std::vector<ValueId> whole;
    for (const auto& [value, cut] : region_.values) {
      const std::vector<OpId>& readers = flow_.readers[value];
      const auto passes = [&, value = value](OpId op) {
        return region_.ops.contains(op) && use_by(op, value) == Need::TileByTile;
      };
      if (!is_large(value) || !seen_.contains(value)) {
        const bool is_cut = !is_large(value) && passes(flow_.producer[value]) &&
                            std::ranges::any_of(readers, passes);
        if (!is_cut) whole.push_back(value);
        continue;
      }
      std::vector<OpId> users = readers;
      users.push_back(flow_.producer[value]);
      for (const OpId op : users) {
        Obstacle obstacle{value, op};
        if (use_by(op, value, &obstacle) != Need::Whole) continue;
        region_.obstacles.push_back(obstacle);
        whole.push_back(value);
      }
    }
    std::ranges::sort(region_.obstacles, {},
                      [](const Obstacle& found) { return std::pair(found.op, found.value); });
    // The versions of a value that is written in parts share one memory, so they go alike.
    for (size_t i = 0; i < whole.size(); ++i) {
      const ValueId value = whole[i];
      if (region_.values.erase(value) == 0) continue;
      std::vector<OpId> users = flow_.readers[value];
      users.push_back(flow_.producer[value]);
      for (const OpId op : users) {
        for (const auto& [result, prior] : program_.ops[op].results) {
          if (result == value || prior == value) whole.push_back(result == value ? prior : result);
        }
      }
    }
  }

  bool passes_by_tiles(OpId from, OpId to) const {
    bool any = false;
    for (const ValueId value : program_.ops[to].reads) {
      if (flow_.producer[value] != from) continue;
      if (!region_.values.contains(value) || use_by(from, value) != Need::TileByTile ||
          use_by(to, value) != Need::TileByTile) {
        return false;
      }
      any = true;
    }
    const auto is_backed = [&](ValueId value) { return program_.values[value].backing != kNone; };
    const bool may_overwrite =
        std::ranges::any_of(program_.ops[to].results, is_backed, &Result::value);
    return any && !(may_overwrite && overwrites(from, to));
  }

  // Whether `to` writes to a backing storage that `from` uses.
  bool overwrites(OpId from, OpId to) const {
    const Op& op = program_.ops[from];
    const auto is_hit = [&](ValueId value) { return flow_.overwriter[value] == to; };
    return std::ranges::any_of(op.reads, is_hit) ||
           std::ranges::any_of(op.results, is_hit, &Result::value);
  }

  // Of an op that is cut: the large operands that lack the axis and are weights from disk or
  // results, and its inputs that have the axis.
  std::pair<int64_t, int64_t> bytes_of_operands(OpId id) const {
    const Op& op = program_.ops[id];
    int64_t whole = 0;
    int64_t passed = 0;
    for (size_t position = 0; position < operand_count(op); ++position) {
      const Use& use = operand_at(op, position);
      if (use.value == kNone || !program_.in_arena(use.value)) continue;
      const bool is_input = position < op.inputs.size();
      if (region_.ops.at(id).dim_of(position)) {
        passed += is_input ? use.layout->nbytes() : 0;
      } else if (!is_input || program_.values[use.value].backing != kNone) {
        whole += use.layout->nbytes();
      }
    }
    return {whole, passed};
  }

  // Walks the ops. One that is cut joins the open loop unless it needs something whole that the
  // loop makes. One that is not runs before the loop if it can, and else after it.
  void arrange_loops() {
    enum class Place : uint8_t { Outside, InLoop, AfterLoop };
    std::vector<Place> places(program_.ops.size());
    Loop loop;
    std::vector<OpId> after;
    std::vector<OpId> since;  // The last op that joined.
    bool checks = false;
    int64_t held = 0;
    const auto close = [&] {
      if (!loop.empty()) region_.loops.push_back(loop);
      for (const OpId id : after) region_.loops.push_back({id});
      for (const OpId id : since) region_.loops.push_back({id});
      for (std::vector<OpId>* ops : {&loop, &after, &since}) {
        for (const OpId id : std::exchange(*ops, {})) places[id] = Place::Outside;
      }
      checks = false;
      held = 0;
    };
    for (OpId id = 0; id < std::ssize(program_.ops); ++id) {
      const Op& op = program_.ops[id];
      const bool is_cut = region_.ops.contains(id);
      // An earlier tiling keeps its order, and an update waits for the checks of all tiles.
      const int32_t iteration = loop.empty() ? 0 : program_.ops[loop[0]].iteration;
      if (op.iteration != iteration && (is_cut || iteration != 0)) close();
      const bool waits =
          (checks && op.origin.phase == Phase::Optimizer) ||
          std::ranges::any_of(analysis_.before[id], [&](OpId earlier) {
            return places[earlier] == Place::AfterLoop ||
                   (places[earlier] == Place::InLoop && !(is_cut && passes_by_tiles(earlier, id)));
          });
      if (!is_cut) {
        since.push_back(id);
        if (waits) places[id] = Place::AfterLoop;
        continue;
      }
      // Weights from disk and sums of gradients stay for the whole loop. Once they outweigh what
      // an op takes from the loop, as between the layers of a deep model, it is cheaper to end it.
      const auto [whole, passed] = bytes_of_operands(id);
      if (waits || (whole > 0 && held > std::max(2 * large_bytes_, passed))) close();
      held += whole;
      for (const OpId other : std::exchange(since, {})) {
        places[other] == Place::AfterLoop ? after.push_back(other)
                                          : region_.loops.push_back({other});
      }
      loop.push_back(id);
      places[id] = Place::InLoop;
      checks = checks || (op.schema->can_fail && op.origin.phase == Phase::Forward);
    }
    close();
  }

  const Analysis& analysis_;
  const Program& program_;
  const Flow& flow_;
  int64_t large_bytes_;
  const std::vector<bool>& bridge_;
  Region region_;
  std::vector<ValueId> followed_;
  std::unordered_set<ValueId> seen_;
};

// The ops on a path of at most `longest` from the region back into it. None if they are too much
// work to cut.
std::vector<bool> bridge_of(const Analysis& analysis, const Region& region, int64_t large_bytes,
                            int64_t longest) {
  const std::vector<Op>& ops = analysis.program.ops;
  // The fewest ops from the region to each op, and from each op to the region.
  std::vector<int64_t> from(ops.size(), longest + 1);
  std::vector<int64_t> to = from;
  double own = 0;
  for (const auto& [id, cut] : region.ops) {
    from[id] = to[id] = 0;
    own += ops[id].seconds;
  }
  const OpId first = region.ops.begin()->first;
  const OpId last = region.ops.rbegin()->first;
  for (OpId id = first; id <= last; ++id) {
    for (const OpId earlier : analysis.before[id]) from[id] = std::min(from[id], from[earlier] + 1);
  }
  std::vector<bool> bridge(ops.size());
  double added = 0;
  for (OpId id = last; id >= first; --id) {
    if (std::max({from[id] + to[id] - 1, from[id], to[id]}) > longest) continue;
    for (const OpId earlier : analysis.before[id]) to[earlier] = std::min(to[earlier], to[id] + 1);
    if (region.ops.contains(id)) continue;
    if (ops[id].iteration != ops[first].iteration) return {};
    bridge[id] = true;
    if (ops[id].bytes_moved <= large_bytes) added += ops[id].seconds - kOpSeconds;
  }
  return added <= kMostBridgingShare * own ? bridge : std::vector<bool>{};
}

}  // namespace

int64_t Region::count_loops() const {
  return std::ranges::count_if(loops, [&](const Loop& loop) { return ops.contains(loop[0]); });
}

Region grow_region(const Analysis& analysis, ValueId seed, const Cut& cut, int64_t large_bytes) {
  Region region = Growth(analysis, large_bytes, {}).run(seed, cut);
  if (region.count_loops() < 2) return region;
  for (const int64_t longest : {std::ssize(analysis.program.ops), kShortBridge}) {
    const std::vector<bool> bridge = bridge_of(analysis, region, large_bytes, longest);
    if (bridge.empty()) continue;
    Region joined = Growth(analysis, large_bytes, bridge).run(seed, cut);
    const bool is_better = joined.count_loops() < region.count_loops() &&
                           joined.obstacles.size() <= region.obstacles.size();
    if (is_better) return joined;
    std::ranges::copy(joined.factors, std::back_inserter(region.factors));
    if (region.separators.empty()) region.separators = std::move(joined.separators);
  }
  return region;
}

}  // namespace wherry::plan
