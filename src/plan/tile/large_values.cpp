// Cuts each value that is too large along the axis that costs least, with all that goes with it.
#include <numeric>
#include <set>

#include "core/system/process.h"
#include "plan/rewrite/rewrite.h"
#include "plan/tile/appraisal.h"

namespace wherry::plan {
namespace {

constexpr size_t kMostCutsTried = 10;
// Past either of these, only logits are cut: the plan would take too long to make.
constexpr int64_t kMostOps = 12'000;
constexpr int64_t kMostEffort = 1'500'000;

double seconds_of(const Program& program) {
  double seconds = 0;
  for (const Op& op : program.ops) seconds += op.seconds;
  return seconds;
}

// A cut along each dimension of each view of the value, the outermost first.
std::vector<Cut> cuts_to_try(const Analysis& analysis, ValueId value) {
  std::vector<OpId> users = analysis.flow.readers[value];
  users.push_back(analysis.flow.producer[value]);
  std::vector<Cut> cuts;
  for (const OpId id : users) {
    const Op& op = analysis.program.ops[id];
    for (size_t position = 0; position < operand_count(op); ++position) {
      const auto& [used, layout] = operand_at(op, position);
      for (int64_t dim = 0; used == value && dim < layout->ndim(); ++dim) {
        std::optional<Cut> cut = cut_of_value(*layout, dim, {.extent = layout->shape[dim]},
                                              analysis.program.values[value].bytes);
        if (!cut) continue;
        cut->start = 0;
        if (std::ranges::count(cuts, *cut) == 0) cuts.push_back(*cut);
      }
    }
  }
  std::ranges::stable_sort(cuts, {},
                           [](const Cut& cut) { return std::pair(cut.outer, -cut.extent); });
  return cuts;
}

std::vector<OpId> lacking_the_axis(const Region& region) {
  std::vector<OpId> ops;
  for (const Obstacle& obstacle : region.obstacles) {
    if (obstacle.dim != kNone) ops.push_back(obstacle.op);
  }
  return ops;
}

struct Candidate {
  std::unique_ptr<Program> decomposed;  // If the region is of a changed program.
  std::unique_ptr<Analysis> analysis;   // Of that.
  Region region;
  Appraisal appraisal;
};

class Tiler {
 public:
  Tiler(Program& program, const Variant& variant)
      : program_(program), variant_(variant), most_ops_(std::ssize(program.ops) + kMostOps) {
    std::vector<OpId> blocked;
    if (variant.large_bytes > 0) on_disk_ = cuts_on_disk(program, variant, blocked);
  }

  void run() {
    for (ValueId seed = next_seed(); seed != kNone; seed = next_seed()) tile(seed);
  }

 private:
  // Logits behind a gate first, since they are always cut, and then the largest value.
  ValueId next_seed() const {
    ValueId seed = kNone;
    const bool has_time = std::ssize(program_.ops) < most_ops_ && effort_ < kMostEffort;
    int64_t most = variant_.large_bytes > 0 && has_time ? variant_.large_bytes : INT64_MAX;
    for (const Op& op : program_.ops) {
      for (const auto& [id, prior] : op.results) {
        const Value& value = program_.values[id];
        if (value.backing != kNone || value.is_settled || on_disk_.contains(id)) continue;
        if (op.gate.count != kNone && op.origin.phase == Phase::Forward) return id;
        if (value.bytes > most) std::tie(seed, most) = std::pair(id, value.bytes);
      }
    }
    return seed;
  }

  int64_t large_bytes(ValueId seed, const Flow& flow) const {
    const bool is_gated = program_.ops[flow.producer[seed]].gate.count != kNone;
    // A cast may halve the logits.
    return is_gated ? program_.values[seed].bytes / 2 - 1 : variant_.large_bytes;
  }

  // The region of a program in which those of `ops` that can be are decomposed, if there are any.
  std::optional<Candidate> with_decomposed(const Analysis& analysis, std::vector<OpId> ops,
                                           ValueId seed, const Cut& cut, int64_t large) {
    const Program& program = analysis.program;
    std::erase_if(ops, [&](OpId op) { return !can_decompose(program, program.ops[op]); });
    if (ops.empty()) return {};
    Candidate found{.decomposed = std::make_unique<Program>(program)};
    decompose(*found.decomposed, ops);
    found.analysis = std::make_unique<Analysis>(*found.decomposed);
    found.region = grown(*found.analysis, seed, cut, large);
    return found;
  }

  Region grown(const Analysis& analysis, ValueId seed, const Cut& cut, int64_t large) {
    effort_ += std::ssize(analysis.program.ops);
    return grow_region(analysis, seed, cut, large);
  }

  // Ops that stop the cut are decomposed, and those that part two loops if that joins them.
  std::optional<Candidate> tried(const Analysis& original, ValueId seed, const Cut& cut,
                                 std::vector<int64_t>& factors) {
    const int64_t large = large_bytes(seed, original.flow);
    Candidate found{.region = grown(original, seed, cut, large)};
    const auto analysis = [&]() -> const Analysis& {
      return found.analysis ? *found.analysis : original;
    };
    while (std::optional<Candidate> next =
               with_decomposed(analysis(), lacking_the_axis(found.region), seed, cut, large)) {
      found = std::move(*next);
    }
    std::optional<Candidate> joined =
        with_decomposed(analysis(), found.region.separators, seed, cut, large);
    if (joined && joined->region.count_loops() < found.region.count_loops()) {
      found = std::move(*joined);
    }
    factors = found.region.factors;
    if (!found.region.values.contains(seed) || found.region.ops.empty()) {
      note_obstacles(analysis().program, found.region, seed);
      return {};
    }
    const double added = seconds_of(analysis().program) - seconds_of(program_);
    found.appraisal = appraise(analysis(), found.region, seed, large, variant_, added);
    return found;
  }

  void tile(ValueId seed) {
    const Analysis analysis(program_);
    std::vector<Cut> cuts = cuts_to_try(analysis, seed);
    std::optional<Candidate> best;
    for (size_t i = 0; i < std::min(cuts.size(), kMostCutsTried); ++i) {
      const Cut cut = cuts[i];
      std::vector<int64_t> factors;
      std::optional<Candidate> found = tried(analysis, seed, cut, factors);
      if (found && (!best || found->appraisal.cost < best->appraisal.cost)) best = std::move(found);
      if (best && best->appraisal.is_good) break;
      for (const int64_t factor : std::set(factors.begin(), factors.end())) {
        if (cut.extent % factor != 0 || cut.extent == factor) continue;
        const int64_t rest = cut.extent / factor;
        for (const Cut& finer :
             {Cut{cut.outer, rest, cut.inner * factor}, Cut{cut.outer * rest, factor, cut.inner}}) {
          if (std::ranges::count(cuts, finer) == 0) cuts.push_back(finer);
        }
      }
    }
    if (best && best->appraisal.each < best->region.values.at(seed).extent) {
      if (best->decomposed) program_ = std::move(*best->decomposed);
      program_.obstacles.erase(seed);
      apply(seed, best->region, best->appraisal);
    }
    program_.values[seed].is_settled = true;
  }

  void note(ValueId value, const Op& op, std::string text) {
    std::vector<Note>& notes = program_.obstacles[value];
    if (std::ranges::count(notes, text, &Note::text) == 0) {
      notes.push_back({"tile", op.node, std::move(text)});
    }
  }

  // For one value, or with kNone for all.
  void note_obstacles(const Program& program, const Region& region, ValueId value) {
    for (const Obstacle& obstacle : region.obstacles) {
      if (value != kNone && obstacle.value != value) continue;
      const Op& op = program.ops[obstacle.op];
      const std::string_view name = op.schema->name;
      const Layout& view = *operand_at(op, obstacle.operand).layout;
      std::string text = fmt::format("{} uses it as {}, across the tiles of other ops", name, view);
      if (split_text(*op.schema).empty()) {
        text = fmt::format("{} cannot run in tiles", name);
      } else if (obstacle.dim != kNone) {
        text = fmt::format("{} needs all of dimension {} of {}", name, obstacle.dim, view.shape);
      }
      note(obstacle.value, op, std::move(text));
    }
  }

  // Large values of the region that stay whole are not tried again.
  void settle_whole_values(const Region& region, int64_t large) {
    note_obstacles(program_, region, kNone);
    for (const auto& [id, cut] : region.ops) {
      const Op& op = program_.ops[id];
      for (size_t position = 0; position < operand_count(op); ++position) {
        const ValueId value = operand_at(op, position).value;
        if (value == kNone || region.values.contains(value)) continue;
        program_.values[value].is_settled = true;
        if (cut.dim_of(position) || program_.values[value].bytes <= large ||
            program_.values[value].backing != kNone)
          continue;
        note(value, op,
             fmt::format(
                 fmt::runtime(position < op.inputs.size() ? "every tile of {} reads all of it"
                                                          : "it is the sum over the tiles of {}"),
                 op.schema->name));
      }
    }
  }

  std::string described(ValueId seed, const Region& region, const Appraisal& appraisal) const {
    std::vector<std::string_view> names;
    for (const auto& [id, cut] : region.ops) {
      const Op& op = program_.ops[id];
      const bool is_new = std::ranges::count(names, op.schema->name) == 0;
      if (is_new && 4 * op.bytes_moved >= program_.values[seed].bytes)
        names.push_back(op.schema->name);
    }
    std::string text;
    for (const std::string_view name : names)
      text += fmt::format("{}{}", text.empty() ? "" : ", ", name);
    const Value& value = program_.values[seed];
    const Cut& cut = region.values.at(seed);
    const Op& first = program_.ops[region.ops.begin()->first];
    return fmt::format(
        "{} run in {} tiles of {} along an axis of {}, so that {} ({}) never exists whole; {} {}",
        text, ceil_div(cut.extent, appraisal.each), appraisal.each, cut.extent, *value.layout,
        format_size(value.bytes),
        first.in_loss ? "tiles of ignored rows are skipped, and the logits are" : "the tiles are",
        appraisal.again.empty() ? "computed once"
        : first.in_loss         ? "computed twice"
                                : "needed again once all are done, so they are kept or recomputed");
  }

  void apply(ValueId seed, Region& region, const Appraisal& appraisal) {
    const Flow flow(program_);
    program_.notes.push_back(
        {"tile", program_.ops[flow.producer[seed]].node, described(seed, region, appraisal)});
    settle_whole_values(region, large_bytes(seed, flow));
    for (auto& [value, cut] : region.values) {
      cut.each = appraisal.each;
      program_.values[value].is_settled = appraisal.is_final;
      program_.obstacles.erase(value);
    }
    for (auto& [id, cut] : region.ops) cut.cut.each = appraisal.each;
    for (const ValueId value : appraisal.again) {
      program_.values[value].is_transient = program_.ops[flow.producer[value]].in_loss;
    }
    const size_t first_new = program_.values.size();
    apply_tiling(program_, region);
    for (Value& value : std::span(program_.values).subspan(first_new)) {
      value.is_settled = value.is_settled || appraisal.is_final;
    }
  }

  Program& program_;
  const Variant& variant_;
  int64_t most_ops_;
  int64_t effort_ = 0;  // The ops of the program, for each region that was grown.
  ValueCuts on_disk_;   // These are cut later, as the tensors on disk are.
};

// For tests of the declarations.
void cut_every_op(Program& program, size_t axis) {
  Tiling tiling;
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    const Op& op = program.ops[id];
    Split split = split_of(op);
    if (axis >= split.axes.size()) continue;
    const int64_t extent = split.axes[axis].extent;
    const bool in_blocks = std::ranges::any_of(split.axes[axis].inputs, &AxisDim::block);
    const Cut cut{.extent = extent,
                  .start = in_blocks ? 0 : 1,
                  .each = extent / 3 + 1 + (extent > 2 ? 0 : 1)};
    int64_t factor = 0;
    if (std::optional<OpCut> found = cut_op(op, std::move(split), axis, cut, factor)) {
      tiling.ops.emplace(id, std::move(*found));
      program.notes.push_back({"tile", op.node, fmt::format("{} is cut", op.schema->name)});
    }
  }
  apply_tiling(program, tiling);
}

}  // namespace

void tile_large_values(Program& program, const Variant& variant) {
  const int64_t axis = variant.options.thresholds.forced_axis;
  if (axis >= 0) return cut_every_op(program, static_cast<size_t>(axis));
  Tiler(program, variant).run();
}

}  // namespace wherry::plan
