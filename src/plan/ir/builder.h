// Makes the ops that a pass puts in place of others.
#pragma once

#include "plan/ir/program.h"

namespace wherry::plan {

// out = a @ b + bias + addend, for any op that is one product of matrices. `out` is row-major.
struct Product {
  Use a, b, bias, addend, out;
};

// Views of an operand. An absent one stays absent.
class Views {
 public:
  explicit Views(const Program& program) : program_(program) {}

  Use with(const Use& use, const Dims& shape, const Dims& strides, int64_t skipped = 0) const;
  Use sliced(const Use& use, int64_t dim, int64_t first, int64_t count) const;
  Use transposed(const Use& use) const;
  // All dimensions but the last as rows. Absent if they are not evenly spaced.
  Use folded(const Use& use) const;
  // Elements of a dense operand, in the order of memory.
  Use flat(const Use& use, int64_t first, int64_t count) const;
  std::optional<Product> as_product(const Op& op) const;

 private:
  const Program& program_;
};

// Whether equal indices name the same elements of one value.
bool same_operand(const Use& a, const Use& b);

// For each op of a program, what takes its place, if anything.
using Replacements = std::vector<std::optional<std::vector<Op>>>;
void replace_ops(Program& program, Replacements replacements);

// Where an op's only output goes.
struct Target {
  Use use;
  ValueId prior = kNone;
};

class Builder : public Views {
 public:
  Builder(Program& program, std::vector<Op>& ops) : Views(program), program_(program), ops_(ops) {}

  // New ops get this one's line, and its scalars of the same name. It must outlive them.
  void stand_for(const Op& model) { model_ = &model; }

  // Inputs that the kernel does not take are copied first.
  std::vector<Use> emit_all(std::string_view name, std::vector<Use> inputs, Attrs attrs = {});
  Use emit(std::string_view name, std::vector<Use> inputs, Attrs attrs = {},
           const Target& target = {});
  Use product(const Product& operands, DType dtype, const Target& target = {});
  void copy(const Use& from, const Target& target);
  // Copies the inputs that the kernel does not take, and gives the outputs layouts and no values.
  void infer(Op& op);
  void add(Op op);  // Links and measures it.

  Use fresh(const Layout& layout);

 private:
  Op inferred(std::string_view name, std::vector<Use> inputs, Attrs attrs);
  void inherit_scalars(Op& op) const;

  Program& program_;
  std::vector<Op>& ops_;
  const Op* model_ = nullptr;
};

}  // namespace wherry::plan
