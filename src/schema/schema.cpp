#include "schema/schema.h"

#include <omp.h>

#include <unordered_map>

#include "schema/table.h"

namespace wherry {
namespace {

int64_t largest_operand(const Operands& operands) {
  int64_t most = 0;
  for (const View& x : operands.inputs) most = std::max(most, x ? x.numel() : 0);
  for (const View& x : operands.outputs) most = std::max(most, x ? x.numel() : 0);
  return most;
}

int64_t no_flops(const Operands& /*operands*/) { return 0; }

bool has_work(const Operands& operands) {
  return std::any_of(operands.outputs.begin(), operands.outputs.end(),
                     [](const View& output) { return output && output.numel() > 0; });
}

// oneDNN asks OpenMP how many threads it may use. The setting is put back because PyTorch, in the
// same process, reads it too.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads) : before_(omp_get_max_threads()), threads_(threads) {
    if (threads_ != before_) omp_set_num_threads(threads_);
  }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit() {
    if (threads_ != before_) omp_set_num_threads(before_);
  }

 private:
  int before_;
  int threads_;
};

}  // namespace

void complete_row(Schema& row, std::initializer_list<Argument> arguments,
                  std::initializer_list<const char*> outputs, std::initializer_list<Mask> reuse,
                  std::initializer_list<int> inplace,
                  std::initializer_list<GradientNeeds> gradients) {
  row.arguments = arguments;
  row.outputs.assign(outputs.begin(), outputs.end());
  row.reuse = reuse;
  row.inplace = inplace;
  row.gradients = gradients;
  row.interned = intern(row.name);
  for (const Argument& argument : arguments) {
    if (argument.type == ArgType::TensorList) row.list = static_cast<int>(row.tensors.size());
    if (argument.is_tensor()) row.tensors.push_back(argument.name);
  }
  if (row.flops == nullptr) row.flops = row.view ? no_flops : largest_operand;
}

size_t Schema::attr_index(std::string_view attr) const {
  size_t index = 0;
  for (const Argument& argument : arguments) {
    if (argument.is_tensor()) continue;
    if (argument.name == attr) return index;
    ++index;
  }
  fail(ErrorKind::Value, "{} has no attribute named {}", name, attr);
}

bool indexed_alike(const Layout& input, const Layout& output) {
  Layout moved = output;
  moved.offset = input.offset;
  return same_elements(input, moved);
}

void run_kernel(const Schema& op, const Context& context, const Operands& operands) {
  if (!op.collective && !has_work(operands)) return;
  const ThreadLimit limit(context.threads);
  try {
    op.kernel(context, operands);
  } catch (Error& error) {
    error.prepend(fmt::format("{}: ", op.name));
    throw;
  }
}

int64_t scratch_bytes(const Schema& op, const Context& context, const Operands& operands) {
  if (op.scratch == nullptr || !has_work(operands)) return 0;
  const ThreadLimit limit(context.threads);
  return op.scratch(context, operands);
}

const Schema& schema_named(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Schema*> map;
    for (const Schema* op : all_schemas()) map.emplace(op->name, op);
    return map;
  }();
  const auto found = by_name.find(name);
  require_value(found != by_name.end(), "there is no op named '{}'", name);
  return *found->second;
}

}  // namespace wherry
