#include "plan/tile/appraisal.h"

#include <set>

#include "plan/ir/cost.h"
#include "plan/ir/tile_sizes.h"

namespace wherry::plan {
namespace {

// Starting an op's threads.
constexpr double kSecondsPerCall = 4e-6;
// Tiles are made smaller than they must be while that costs less than this share of the time.
constexpr double kNegligible = 0.02;
constexpr double kGoodCost = 0.1;
constexpr double kCostOfStayingLarge = 10;
// Kernels work on groups of rows.
constexpr int64_t kRowGroup = 16;

// Of a region that is not yet cut.
struct Load {
  double seconds = 0;
  double seconds_per_tile = 0;  // For operands that every tile passes over.
  double disk_seconds_per_tile = 0;
  double repeated_seconds = 0;
  int64_t live_bytes = 0;  // The most of the values that are cut, in any loop.
  int64_t held_bytes = 0;  // The most of those that are not.
  std::vector<ValueId> again;
};

class Scales {
 public:
  Scales(const Analysis& analysis, const Region& region, int64_t large_bytes,
         const Variant& variant)
      : program_(analysis.program),
        flow_(analysis.flow),
        region_(region),
        large_bytes_(large_bytes),
        variant_(variant) {}

  Load run() {
    for (const Loop& loop : region_.loops) {
      if (!region_.ops.contains(loop[0])) continue;
      add_live_bytes(loop);
      add_whole_operands(loop);
    }
    std::set<OpId> repeated;
    for (std::vector<ValueId> left = load_.again; !left.empty();) {
      const OpId op = flow_.producer[left.back()];
      left.pop_back();
      if (!repeated.insert(op).second) continue;
      load_.repeated_seconds += program_.ops[op].seconds;
      for (const ValueId read : program_.ops[op].reads) {
        if (is_cut_and_large(read)) left.push_back(read);
      }
    }
    return load_;
  }

 private:
  int64_t bytes_of(ValueId value) const { return program_.values[value].bytes; }
  bool is_cut_and_large(ValueId value) const {
    return region_.values.contains(value) && bytes_of(value) > large_bytes_;
  }

  void add_live_bytes(const Loop& loop) {
    std::unordered_map<ValueId, OpId> last_reader;
    int64_t live = 0;
    for (const OpId id : loop) {
      for (const ValueId value : program_.ops[id].reads) {
        if (!region_.values.contains(value)) continue;
        const bool is_new = last_reader.insert_or_assign(value, id).second;
        if (!is_new || std::ranges::binary_search(loop, flow_.producer[value])) continue;
        live += bytes_of(value);
        if (is_cut_and_large(value)) load_.again.push_back(value);
      }
    }
    for (const OpId id : loop) {
      const Op& op = program_.ops[id];
      int64_t dying = 0;
      int64_t made = 0;
      int64_t kept = 0;
      for (const ValueId value : op.reads) {
        if (region_.values.contains(value) && last_reader[value] == id) dying += bytes_of(value);
      }
      for (const Result& result : op.results) {
        if (region_.values.contains(result.value)) made += bytes_of(result.value);
        if (last_reader.contains(result.value)) kept += bytes_of(result.value);
      }
      const int64_t overlaid = op.overlays.empty() ? 0 : std::min(dying, made);
      load_.live_bytes = std::max(load_.live_bytes, live + made - overlaid);
      live += kept - dying;
    }
  }

  void add_whole_operands(const Loop& loop) {
    std::set<ValueId> held;
    int64_t from_disk = 0;
    int64_t largest_from_disk = 0;
    int64_t summed = 0;
    for (const OpId id : loop) {
      const Op& op = program_.ops[id];
      const OpCut& cut = region_.ops.at(id);
      load_.seconds += op.seconds;
      load_.seconds_per_tile += kSecondsPerCall;
      for (size_t position = 0; position < operand_count(op); ++position) {
        const Use& use = operand_at(op, position);
        if (use.value == kNone || region_.values.contains(use.value)) continue;
        const bool is_output = position >= op.inputs.size();
        const bool is_added = !is_output && cut.split.added[position] && !cut.axis().outputs[0];
        const bool on_disk =
            program_.values[use.value].backing != kNone && program_.in_arena(use.value);
        if (program_.in_arena(use.value) && !on_disk && !is_added) held.insert(use.value);
        if (cut.dim_of(position) || is_added) continue;
        const int64_t bytes = std::min(use.layout->nbytes(), use.layout->extent().size());
        const int64_t passes = !is_output ? 1 : (cut.split.carry ? 2 : 4);
        load_.seconds_per_tile += memory_seconds(passes * bytes, program_.threads);
        if (is_output) summed += bytes;
        if (is_output || !on_disk) continue;
        from_disk += bytes;
        largest_from_disk = std::max(largest_from_disk, bytes);
      }
    }
    int64_t bytes = 0;
    for (const ValueId value : held) bytes += bytes_of(value);
    // What cannot stay in memory from one tile to the next is read again, and its gradient too.
    if (from_disk > 0 &&
        2 * (std::max(largest_from_disk, from_disk / 2) + summed) > 5 * variant_.tile_bytes) {
      load_.disk_seconds_per_tile += read_seconds(from_disk + summed) + write_seconds(summed);
      bytes = std::max<int64_t>(bytes - summed, 0);
    }
    load_.held_bytes = std::max(load_.held_bytes, bytes);
  }

  const Program& program_;
  const Flow& flow_;
  const Region& region_;
  int64_t large_bytes_;
  const Variant& variant_;
  Load load_;
};

// Where the region runs along the rows of a tensor on disk, its tiles are that tensor's. Else 0.
int64_t indices_on_disk(const Program& program, const Region& region, const Variant& variant) {
  for (const auto& [id, cut] : region.ops) {
    const Op& op = program.ops[id];
    for (size_t position = 0; position < op.inputs.size(); ++position) {
      const Use& use = op.inputs[position];
      const AxisDim at = cut.dim_of(position);
      if (use.value == kNone || !at || program.values[use.value].backing == kNone ||
          !program.in_arena(use.value) || !program.covers(use) || cut.cut.start != 0) {
        continue;
      }
      const int64_t rows = use.layout->shape[at.dim];
      const int64_t row_elements = use.layout->numel() / rows;
      if (rows != cut.cut.extent || use.layout->strides[at.dim] != row_elements) continue;
      const int64_t each = rows_on_disk(variant, rows, row_elements);
      if (each < rows) return each;
    }
  }
  return 0;
}

// Equal tiles, no larger than `count` of them would be.
int64_t indices_for(int64_t count, int64_t extent, int64_t rows_per_index) {
  const int64_t most = ceil_div(extent, count);
  return even_tile(extent, most,
                   most * rows_per_index >= 3 * kRowGroup && most >= kRowGroup ? kRowGroup / 2 : 1);
}

}  // namespace

Appraisal appraise(const Analysis& analysis, const Region& region, ValueId seed,
                   int64_t large_bytes, const Variant& variant, double added_seconds) {
  const Program& program = analysis.program;
  const Load load = Scales(analysis, region, large_bytes, variant).run();
  const Cut& cut = region.values.at(seed);
  const int64_t seed_bytes = program.values[seed].bytes;
  const Op& source = program.ops[analysis.flow.producer[seed]];
  const auto along = region.ops.find(analysis.flow.producer[seed]);
  const bool is_gated = source.gate.count != kNone;
  const bool follows_gate =
      is_gated && along != region.ops.end() && along->second.dim_of(0).dim == source.gate.dim;
  const double per_tile = load.seconds_per_tile + load.disk_seconds_per_tile;
  const int64_t tile_bytes = is_gated ? variant.tile_bytes : variant.large_bytes;
  // A tile is a fifth of what a budget leaves. The rest of the step needs some of that too.
  const int64_t available = std::max(4 * tile_bytes - load.held_bytes, tile_bytes);

  Appraisal found{.again = load.again};
  if (follows_gate) {
    found.each = rows_behind_gate(variant, cut.extent, seed_bytes / cut.extent);
    found.is_final = true;
  } else if (found.each = indices_on_disk(program, region, variant); found.each == 0) {
    const int64_t cheap = static_cast<int64_t>(kNegligible * load.seconds / per_tile);
    const int64_t count = std::max({ceil_div(load.live_bytes, available),
                                    std::min(ceil_div(load.live_bytes, tile_bytes), cheap),
                                    ceil_div(seed_bytes, 3 * tile_bytes), int64_t{2}});
    found.each = indices_for(count, cut.extent, cut.outer);
    found.is_final = count <= cut.extent && !is_gated;
  }

  // Nothing is saved by cutting a lone value that is made from a whole one as large.
  if (load.live_bytes <= seed_bytes && load.held_bytes >= seed_bytes && !is_gated) {
    found.each = cut.extent;
  }

  const auto tiles = static_cast<double>(ceil_div(cut.extent, found.each));
  const double disk_seconds = (tiles - 1) * load.disk_seconds_per_tile;
  found.cost = ((tiles - 1) * per_tile + load.repeated_seconds + added_seconds) / load.seconds;
  int64_t still_large = load.live_bytes / cut.extent > available ? seed_bytes / cut.extent : 0;
  for (const Obstacle& obstacle : region.obstacles) {
    still_large = std::max(still_large, program.values[obstacle.value].bytes);
  }
  if (!is_gated) still_large = std::max(still_large, load.held_bytes - 4 * tile_bytes);
  found.cost +=
      kCostOfStayingLarge * static_cast<double>(still_large) / static_cast<double>(seed_bytes);
  // Tiles along a gate are skipped at run time, which the model cannot see.
  found.is_good = follows_gate ? disk_seconds <= source.seconds : found.cost <= kGoodCost;
  if (follows_gate && !found.is_good) found.cost += kCostOfStayingLarge;
  return found;
}

}  // namespace wherry::plan
