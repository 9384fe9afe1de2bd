// The op table: all that is known of each declared op. tools/opgen fills it from ops/*.yaml.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/kernel_context.h"
#include "core/tracking/identity.h"

namespace wherry {

namespace autograd {
class Backward;
}

enum class ArgType : uint8_t {
  Tensor,
  OptionalTensor,
  TensorList,
  Bool,
  Int,
  Dim,
  IntList,
  DimList,
  DType,
  Float,
  Scalar,
  Random,
};

struct Argument {
  std::string_view name;
  ArgType type;
  bool optional = false;
  std::optional<Attr> fallback;  // The default of an attribute.

  bool is_tensor() const { return type <= ArgType::TensorList; }
};

// A set of an op's tensor arguments, or of its outputs, by position.
using Mask = uint32_t;
constexpr bool has(Mask mask, int position) { return ((mask >> position) & 1U) != 0; }

// What backward needs for the gradient of one tensor argument.
struct GradientNeeds {
  bool differentiable = false;
  Mask input_data = 0;
  Mask output_data = 0;
};

// An op's arguments and results as kernels see them. Inputs are the tensor arguments in order, a
// list's elements spliced in and absent ones kept; attrs are the other arguments in order.
struct Operands {
  std::span<const View> inputs;
  std::span<const Attr> attrs;
  std::span<const View> outputs;
};

struct Schema {
  std::string_view name;
  std::string_view family;
  std::string_view signature;
  std::string_view doc;
  std::vector<Argument> arguments;
  std::vector<std::string_view> tensors;  // The names of the tensor arguments.
  std::vector<std::string_view> outputs;
  int list = -1;  // The tensor argument that is a list. An op has at most one.

  std::vector<Mask> reuse;   // For each output, the tensor arguments that it may lie on.
  std::vector<int> inplace;  // For each output, the argument that `name_` writes; or empty.
  bool view = false;         // The output shares the first argument's storage. No kernel.
  Mask unread = 0;           // Arguments whose data the kernel never reads.
  bool elementwise = false;  // Each output element depends on the same element of each input.
  bool can_fail = false;     // The kernel checks values, such as indices, and may throw.
  bool collective = false;   // Talks to other processes: runs exactly once, in program order.

  // Empty if the outputs never require gradients. With no differentiable argument, backward fails.
  std::vector<GradientNeeds> gradients;

  // Checks the arguments, fills the outputs' layouts, and returns the working dtype.
  // `Dim` attributes must have been wrapped already.
  DType (*infer)(std::span<const View> inputs, std::span<const Attr> attrs,
                 std::span<View> outputs) = nullptr;
  // Whether the kernel takes this layout for this tensor argument. Null if it takes any.
  // A contiguous layout is always taken.
  bool (*accepts)(int argument, const View& layout) = nullptr;
  void (*kernel)(const Context&, const Operands&) = nullptr;
  int64_t (*scratch)(const Context&, const Operands&) = nullptr;  // Null for none.
  int64_t (*flops)(const Operands&) = nullptr;
  void (*backward)(autograd::Backward&) = nullptr;

  Name interned;

  // The tensor argument that input `position` of `count` belongs to.
  int argument_at(size_t position, size_t count) const {
    const auto at = static_cast<int>(position);
    const int extra = static_cast<int>(count) - static_cast<int>(tensors.size());
    if (list < 0 || at < list) return at;
    return at <= list + extra ? list : at - extra;
  }
  // The inverse; for the list, its first element.
  size_t position_of(int argument, size_t count) const {
    return list >= 0 && argument > list ? count - (tensors.size() - argument) : argument;
  }
  // The position of a named attribute among the attrs. Throws if there is none.
  size_t attr_index(std::string_view attr) const;
};

// Whether a `reuse` permission can be taken for an output laid out as `output`, given that the
// input's memory is free. The caller must also see that any other input in the same memory has
// the permission and passes this test.
bool indexed_alike(const Layout& input, const Layout& output);

// Calls the kernel with OpenMP set to the context's threads, and names the op in any error.
// An op whose outputs are all empty is skipped.
void run_kernel(const Schema& op, const Context& context, const Operands& operands);
int64_t scratch_bytes(const Schema& op, const Context& context, const Operands& operands);

std::span<const Schema* const> all_schemas();
const Schema& schema_named(std::string_view name);  // Throws if there is none.

}  // namespace wherry
