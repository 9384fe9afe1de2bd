// Rounds an input to 16-bit integers once for all the products that read it, such as those that
// make queries, keys and values. Each would otherwise do so itself.
#include <map>
#include <tuple>

#include "kernels/gemm/gemm.h"
#include "plan/rewrite/linear.h"

namespace wherry::plan {
namespace {

struct Reader {
  OpId id;
  Linear linear;
};

bool runs_in_integers(const Linear& linear, bool packed) {
  return kernels::repays_integers(linear.rows(), linear.columns(), linear.depth(), packed);
}

// Products that run far apart do not share, since the rounded rows would wait in memory.
std::vector<std::vector<Reader>> readers_by_input(const Program& program,
                                                  const Thresholds& thresholds) {
  std::map<std::tuple<ValueId, const Layout*, Phase, int32_t, bool>, size_t> places;
  std::vector<std::vector<Reader>> groups;
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    const Op& op = program.ops[id];
    if (op.origin.precision == Precision::Highest) continue;
    const std::optional<Linear> linear = as_linear(program, op, thresholds);
    if (!linear || !runs_in_integers(*linear, true)) continue;
    const auto [place, is_new] = places.try_emplace(
        {linear->x.value, linear->x.layout, op.origin.phase, op.iteration, op.replayed},
        groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back({id, *linear});
  }
  return groups;
}

}  // namespace

void share_packed_rows(Program& program, const Variant& variant) {
  Replacements replacements(program.ops.size());
  for (std::vector<Reader>& readers : readers_by_input(program, variant.options.thresholds)) {
    const bool rounded_anyway = std::ranges::any_of(
        readers, [](const Reader& reader) { return runs_in_integers(reader.linear, false); });
    // The copy takes half the input's bytes, which a tight budget does not have.
    const bool fits = readers[0].linear.x.layout->nbytes() <= variant.tile_bytes;
    if (readers.size() < 2 || !rounded_anyway || !fits) continue;
    Use packed;
    for (auto& [id, linear] : readers) {
      Builder builder(program, replacements[id].emplace());
      builder.stand_for(program.ops[id]);
      if (!packed) packed = builder.emit("integer_rows", {linear.x});
      linear.packed_x = packed;
      emit_linear(builder, linear, program.ops[id]);
    }
    program.notes.push_back(
        {"fuse", program.ops[readers[0].id].node,
         fmt::format("{} products share one copy of their input in integers", readers.size())});
  }
  replace_ops(program, std::move(replacements));
}

}  // namespace wherry::plan
