// A view keeps all of its value alive. Where only a small part is needed much later, as with the
// gradient of a skip connection that was concatenated, a copy of that part waits instead.
#include "core/system/process.h"
#include "plan/ir/builder.h"
#include "plan/ir/cost.h"

namespace wherry::plan {
namespace {

// The wait must be this many times as long as the copy takes.
constexpr double kLongWait = 10;

}  // namespace

void keep_only_parts(Program& program, const Variant& variant) {
  const Thresholds& thresholds = variant.options.thresholds;
  const Flow flow(program);
  std::vector<double> elapsed{0};
  for (const Op& op : program.ops) elapsed.push_back(elapsed.back() + op.seconds);
  std::vector<std::vector<Op>> copies(program.ops.size());  // What follows each op.
  for (ValueId id = 0; id < std::ssize(flow.readers); ++id) {
    const std::vector<OpId>& readers = flow.readers[id];
    const int64_t bytes = program.values[id].bytes;
    if (readers.size() < 2 || program.values[id].backing != kNone ||
        bytes < thresholds.redo_bytes) {
      continue;
    }
    const OpId previous = readers[readers.size() - 2];
    Op& last = program.ops[readers.back()];
    if (!last.schema->elementwise || std::ranges::count(last.inputs, id, &Use::value) != 1 ||
        std::ranges::count(last.results, id, &Result::prior) > 0) {
      continue;
    }
    Use& use = *std::ranges::find(last.inputs, id, &Use::value);
    const Layout& part = *use.layout;
    const double copying = kOpSeconds + memory_seconds(2 * part.nbytes(), program.threads);
    if (2 * part.nbytes() > bytes || part.numel() == 0 ||
        elapsed[readers.back()] - elapsed[previous + 1] < kLongWait * copying) {
      continue;
    }
    Builder build(program, copies[previous]);
    build.stand_for(program.ops[previous]);
    const Use kept = build.fresh(
        strided_layout(part.shape, dense_strides_like(part.shape, part.strides), part.dtype));
    build.copy(std::exchange(use, kept), {kept});
    link(program, last);
    program.notes.push_back(
        {"fuse", last.node,
         fmt::format("a copy of {} waits for {}, so that the {} around it can go",
                     format_size(part.nbytes()), last.schema->name, format_size(bytes))});
  }
  Replacements replacements(copies.size());
  for (size_t id = 0; id < copies.size(); ++id) {
    if (copies[id].empty()) continue;
    copies[id].insert(copies[id].begin(), program.ops[id]);
    replacements[id] = std::move(copies[id]);
  }
  replace_ops(program, std::move(replacements));
}

}  // namespace wherry::plan
