#include "plan/ir/cost.h"

#include "core/system/process.h"

namespace wherry::plan {
namespace {

constexpr double kFlopsPerThread = 150e9;
constexpr int kMostComputeThreads = 8;
constexpr double kBytesPerThread = 10e9;
constexpr int kMostMemoryThreads = 6;
constexpr double kReadBytesPerSecond = 2e9;
// Slower than drives are, since writing also wears them.
constexpr double kWriteBytesPerSecond = 0.7e9;
constexpr double kTransferSeconds = 100e-6;

int64_t touched_bytes(const std::vector<Use>& uses) {
  int64_t bytes = 0;
  for (const Use& use : uses) {
    if (use.value != kNone) bytes += std::min(use.layout->nbytes(), use.layout->extent().size());
  }
  return bytes;
}

}  // namespace

double memory_seconds(int64_t bytes, int threads) {
  return static_cast<double>(bytes) / (kBytesPerThread * std::min(threads, kMostMemoryThreads));
}

double read_seconds(int64_t bytes) {
  return kTransferSeconds + static_cast<double>(bytes) / kReadBytesPerSecond;
}

double write_seconds(int64_t bytes) {
  return kTransferSeconds + static_cast<double>(bytes) / kWriteBytesPerSecond;
}

void measure(Op& op, int threads) {
  const std::vector<View> inputs = views_of(op.inputs);
  const std::vector<View> outputs = views_of(op.outputs);
  const Operands operands{inputs, *op.attrs, outputs};
  op.threads = threads;
  op.scratch = scratch_bytes(*op.schema, {op.dtype, threads, {}, op.origin.precision}, operands);
  op.flops = op.schema->flops == nullptr ? 0 : op.schema->flops(operands);
  op.bytes_moved = touched_bytes(op.inputs) + touched_bytes(op.outputs);
  const double rate = kFlopsPerThread * std::min(threads, kMostComputeThreads);
  op.seconds = kOpSeconds + std::max(static_cast<double>(op.flops) / rate,
                                     memory_seconds(op.bytes_moved, threads));
}

// Gives fewer threads to ops whose scratch would otherwise be larger than a tile.
void limit_scratch(Program& program, const Variant& variant) {
  const int64_t bytes = std::max(variant.tile_bytes, 8 * kMiB);
  for (Op& op : program.ops) {
    const int64_t asked = op.scratch;
    while (op.scratch > bytes && op.threads > 1) {
      Op narrower = op;
      measure(narrower, op.threads / 2);
      if (narrower.scratch > op.scratch / 4 * 3) break;
      op = std::move(narrower);
    }
    if (op.scratch == asked) continue;
    program.notes.push_back(
        {"threads", op.node,
         fmt::format("{} runs on {} threads: on all {} its scratch would be {}", op.schema->name,
                     op.threads, program.threads, format_size(asked))});
  }
}

}  // namespace wherry::plan
