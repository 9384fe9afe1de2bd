// How an op can be cut into tiles: the `split` key of its declaration, applied to one call.
#pragma once

#include "schema/schema.h"

namespace wherry {

// How the tiles' results become the whole's, in an output that lacks the axis.
enum class Combine : uint8_t {
  Sum,
  Mean,    // A sum, weighted by the tiles' lengths.
  Repeat,  // The op itself, on the tiles' results stacked along the axis.
};

// Where an axis lies in one operand.
struct AxisDim {
  int64_t dim = -1;
  // If set, the operand has one element for each `block` elements of the first input. Otherwise
  // its size is a multiple of the axis's extent, as query heads are of key heads.
  int64_t block = 0;

  explicit operator bool() const { return dim >= 0; }
};

struct Axis {
  int64_t extent = 0;
  std::vector<AxisDim> inputs;
  std::vector<AxisDim> outputs;
  Combine combine = Combine::Sum;
  // An attribute to which a tile adds its first index, times the sign.
  std::optional<size_t> start_attr;
  int64_t start_sign = 1;
};

struct Split {
  std::vector<Axis> axes;
  // Where the axis is summed over, only the first tile gets the inputs that are added to the
  // result.
  std::vector<bool> added;
  std::optional<size_t> carry;       // The one of those that can take the result so far.
  std::optional<size_t> shape_attr;  // An attribute that is the result's shape.
};

Split split_of(const Schema& op, const Operands& operands);
// As declared; "elementwise" for such an op. Empty if it can never be cut.
std::string_view split_text(const Schema& op);
// Which of the op's rules its attributes choose; -1 for none.
int split_choice(const Schema& op, std::span<const Attr> attrs);

// What generated code builds a Split with.
class SplitBuilder {
 public:
  SplitBuilder(const Schema& op, const Operands& operands);

  void pattern(std::string_view text);
  void elementwise();
  void all_but(const Dims& dims);
  void all_but(int64_t dim) { all_but(Dims{dim}); }
  // Without a way to combine, only the dimensions that are kept can be cut.
  void reduces(const Dims& dims, std::optional<Combine> combine = {});
  void reduces(int64_t dim) { reduces(Dims{dim}); }
  void start(std::string_view axis, std::string_view attr, int64_t sign);
  void shape(std::string_view attr) { split_.shape_attr = op_.attr_index(attr); }

  Split take();

 private:
  using Label = std::pair<std::string_view, int64_t>;  // A name, and a place in its group.

  std::optional<int64_t> fixed_length(std::string_view group) const;
  void place(const Label& label, size_t operand, AxisDim dim);
  const View& operand(size_t position) const;
  size_t count() const { return operands_.inputs.size() + operands_.outputs.size(); }

  const Schema& op_;
  const Operands& operands_;
  Split split_;
  std::vector<Label> labels_;  // Of the axes.
};

struct SplitRules {
  std::string_view op;
  std::string_view text;
  int (*choose)(std::span<const Attr> attrs);
  void (*apply)(int choice, std::span<const Attr> attrs, SplitBuilder& split);
};
std::span<const SplitRules> declared_splits();

}  // namespace wherry
