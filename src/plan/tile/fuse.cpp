// Chooses which losses run in tiles, and in what tiles.
#include "core/system/process.h"
#include "plan/ir/cost.h"
#include "plan/rewrite/loss.h"
#include "plan/tile/tile.h"
#include "schema/rules/loss.h"

namespace wherry::plan {
namespace {

// Which ops cannot run before some cross-entropy's loss is known.
std::vector<bool> waiting_for_losses(const Program& program, const Flow& flow) {
  std::vector<bool> waits(program.ops.size());
  const Dependencies before = dependencies(program, flow);
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    const Op& op = program.ops[id];
    waits[id] = waits[id] || std::ranges::any_of(before[id], [&](OpId i) { return waits[i]; });
    if (!op.is("cross_entropy")) continue;
    const ValueId loss = op.outputs[0].value;
    for (const OpId reader : flow.readers[loss]) waits[reader] = true;
    if (flow.overwriter[loss] != kNone) waits[flow.overwriter[loss]] = true;
  }
  return waits;
}

// Equal tiles of at most `most`, in multiples of `unit`.
int64_t even_tile(int64_t count, int64_t most, int64_t unit) {
  const int64_t largest = std::max(most / unit * unit, unit);
  return std::min(count, round_up(ceil_div(count, ceil_div(count, largest)), unit));
}

int64_t rows_for(const Loss& loss, const Variant& variant) {
  const int64_t row_bytes = loss.tile_classes * itemsize(loss.logits.out.layout->dtype);
  const int64_t unit = variant.options.thresholds.tile_rows;
  // Each tile passes over the whole weight, so very short ones are slow.
  const int64_t short_enough =
      std::max(loss.rows() / 4, std::clamp(loss.rows() / 2, 4 * unit, 8 * unit));
  return even_tile(loss.rows(), std::min(variant.tile_bytes / row_bytes, short_enough), unit);
}

// A weight on disk that cannot stay in memory is read twice for every tile of rows. Tiles of
// classes read it twice in all, and pay by computing the logits again.
bool prefers_classes(const Program& program, const Loss& loss, const Variant& variant) {
  const Use& weight = loss.logits.b;
  const BackingId backing = program.values[weight.value].backing;
  if (backing == kNone || !program.backings[backing].on_disk || !loss.classes_first ||
      !program.covers(weight) || weight.layout->strides[0] != 1) {
    return false;
  }
  const int64_t read = weight.layout->nbytes();
  const int64_t written = loss.weight_gradient ? loss.weight_gradient.out.layout->nbytes() : 0;
  if (2 * (read + written) <= 5 * variant.tile_bytes) return false;
  const auto passes = static_cast<double>(ceil_div(loss.rows(), loss.tile_rows) - 1);
  const double traffic = passes * (read_seconds(2 * read + written) + write_seconds(written));
  return loss.backward == kNone || traffic > program.ops[loss.head].seconds;
}

bool choose_tiles(const Program& program, const Variant& variant, Loss& loss) {
  if (loss.logits.out.layout->nbytes() < variant.options.thresholds.logits_bytes) return false;
  loss.tile_classes = loss.classes();
  loss.tile_rows = rows_for(loss, variant);
  if (prefers_classes(program, loss, variant)) {
    loss.tile_classes = rows_on_disk(variant, loss.classes(), loss.logits.a.layout->shape[1]);
    loss.tile_rows = rows_for(loss, variant);
  }
  loss.twice = loss.tile_classes < loss.classes();
  return loss.twice || loss.tile_rows < loss.rows();
}

std::string described(const Loss& loss) {
  const Layout& logits = *loss.logits.out.layout;
  return fmt::format(
      "linear and cross_entropy run in {} tiles of {} rows by {} classes, so the logits ({}) never "
      "exist whole, and tiles of ignored rows are skipped; the logits are computed {}",
      ceil_div(loss.rows(), loss.tile_rows) * ceil_div(loss.classes(), loss.tile_classes),
      loss.tile_rows, loss.tile_classes, format_size(logits.nbytes()),
      loss.twice && loss.backward != kNone ? "twice" : "once");
}

std::vector<Loss> choose_losses(const Program& program, const Variant& variant) {
  const Flow flow(program);
  std::vector<bool> waits;
  std::vector<Loss> losses;
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    if (!program.ops[id].is("cross_entropy")) continue;
    std::optional<Loss> loss = match_loss(program, flow, id);
    if (!loss || !choose_tiles(program, variant, *loss)) continue;
    if (waits.empty()) waits = waiting_for_losses(program, flow);
    bool late = false;
    for (const OpId op : {loss->backward, loss->input_gradient.op, loss->weight_gradient.op}) {
      late = late || (op != kNone && waits[op]);
    }
    const bool per_row = std::get<int64_t>(program.ops[id].attr("reduction")) == rules::kReduceNone;
    loss->twice = loss->twice || (late && per_row);
    loss->scale_later = late && !loss->twice;
    losses.push_back(*loss);
  }
  return losses;
}

}  // namespace

void fuse_losses(Program& program, const Variant& variant) {
  const std::vector<Loss> losses = choose_losses(program, variant);
  if (losses.empty()) return;
  Program fused = program;
  Replacements replacements(program.ops.size());
  for (const Loss& loss : losses) {
    OpId last = loss.entropy;
    std::vector<OpId> replaced{loss.head,
                               loss.entropy,
                               loss.backward,
                               loss.input_gradient.op,
                               loss.weight_gradient.op,
                               loss.bias_gradient.op};
    std::ranges::copy(loss.forward_links, std::back_inserter(replaced));
    std::ranges::copy(loss.backward_links, std::back_inserter(replaced));
    for (const OpId op : replaced) {
      if (op != kNone) replacements[op].emplace();
      last = std::max(last, op);
    }
    TiledLoss tiled = tile_loss(fused, loss);
    replacements[last] = std::move(tiled.backward);
    if (!tiled.forward.empty()) replacements[loss.entropy] = std::move(tiled.forward);
    fused.notes.push_back({"fuse", program.ops[loss.entropy].node, described(loss)});
  }
  replace_ops(fused, std::move(replacements));
  if (sort_topologically(fused)) program = std::move(fused);
}

}  // namespace wherry::plan
