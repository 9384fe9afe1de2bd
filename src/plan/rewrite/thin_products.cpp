// Folds a product of little depth, such as LoRA's second, into the large product that it is added
// to. Alone it would be a pass over the whole result for a few multiplications each.
//
// However `x W + s (x A) B` is written, four steps lead there. The scale moves from the wide result
// to the thin factor, and in backward from the wide gradient to the thin factors that it meets. A
// sum becomes a product's addend. A product and the product that is its addend become one op.
#include "kernels/gemm/gemm.h"
#include "plan/rewrite/linear.h"
#include "plan/rewrite/rewrite.h"

namespace wherry::plan {
namespace {

bool is_thin(int64_t size, int64_t beside) {
  return size <= kernels::kMostThinDepth && 2 * size <= beside;
}

// The position of the tensor that an op multiplies or divides by one number.
std::optional<size_t> scaled_position(const Op& op) {
  if (!op.is("mul") && !op.is("div")) return {};
  if (op.inputs[1].layout->ndim() == 0) return 0;
  if (op.inputs[0].layout->ndim() == 0 && op.is("mul")) return 1;
  return {};
}

class ThinProducts {
 public:
  ThinProducts(Program& program, const Thresholds& thresholds)
      : program_(program),
        thresholds_(thresholds),
        views_(program),
        flow_(program),
        replacements_(program.ops.size()) {}

  void run() {
    for (OpId id = 0; id < std::ssize(program_.ops); ++id) {
      scale_thin_factor(id);
      unscale_wide_factor(id);
      take_sum(id);
      merge_with_addend(id);
    }
    replace_ops(program_, std::move(replacements_));
    remove_dead_ops(program_);
  }

 private:
  // A product that is to run where its only reader does.
  struct Moved {
    Op op;
    Linear linear;
  };

  // What makes the results of op `id` by now.
  const Op& at(OpId id) const {
    return replacements_[id] ? replacements_[id]->back() : program_.ops[id];
  }

  std::optional<Linear> linear_at(OpId id) const {
    return as_linear(program_, at(id), thresholds_);
  }

  // Takes away the op's last step, and gives the builder for what follows in its place.
  Builder reopen(OpId id, const Op& model) {
    std::optional<std::vector<Op>>& ops = replacements_[id];
    if (ops) {
      ops->pop_back();
    } else {
      ops.emplace();
    }
    Builder builder(program_, *ops);
    builder.stand_for(model);
    return builder;
  }

  // The op that makes all of a temporary value, if it could as well run at `reader`.
  OpId movable_producer(const Use& use, OpId reader) const {
    if (!use || use.value == kNone || use.value >= std::ssize(flow_.producer) ||
        program_.values[use.value].backing != kNone || !program_.covers(use)) {
      return kNone;
    }
    const OpId producer = flow_.producer[use.value];
    const Op& op = at(producer);
    const Op& next = at(reader);
    const bool unchanged = std::ranges::all_of(op.reads, [&](ValueId read) {
      return program_.values[read].backing == kNone || flow_.overwriter[read] == kNone ||
             flow_.overwriter[read] > reader;
    });
    const bool once = std::ranges::count(next.inputs, use.value, &Use::value) == 1 &&
                      next.results[0].prior != use.value;
    const bool same_turn = op.iteration == next.iteration && op.after == next.after;
    return unchanged && once && same_turn && op.results[0].prior == kNone ? producer : kNone;
  }

  // The product whose result is `use`, element by element.
  std::optional<Moved> moved_product(const Use& use, OpId reader) const {
    const OpId producer = movable_producer(use, reader);
    if (producer == kNone || flow_.readers[use.value].size() != 1) return {};
    const std::optional<Linear> linear = linear_at(producer);
    if (!linear || !is_plain(use, *linear->out.layout)) return {};
    return Moved{at(producer), *linear};
  }

  static bool is_plain(const Use& use, const Layout& like) {
    return use.layout->dtype == like.dtype && use.layout->numel() == like.numel() &&
           use.layout->is_contiguous();
  }

  Use shaped(const Use& use, const Layout& like) const {
    return views_.with(use, like.shape, like.strides);
  }

  static Use scaled(Builder& builder, const Op& scaling, const Use& x) {
    std::vector<Use> inputs = scaling.inputs;
    inputs[*scaled_position(scaling)] = x;
    return builder.emit(scaling.schema->name, std::move(inputs));
  }

  // s (t B) becomes (s t) B.
  void scale_thin_factor(OpId id) {
    const std::optional<size_t> position = scaled_position(at(id));
    std::optional<Moved> moved;
    if (position) moved = moved_product(at(id).inputs[*position], id);
    if (!moved) return;
    const Op scaling = at(id);
    Linear& linear = moved->linear;
    if (linear.bias || linear.addend || linear.thin_x || linear.packed_x ||
        !is_thin(linear.depth(), linear.columns()) ||
        !is_plain(scaling.outputs[0], *linear.out.layout)) {
      return;
    }
    Builder builder = reopen(id, moved->op);
    linear.x = scaled(builder, scaling, linear.x);
    linear.out = shaped(scaling.outputs[0], *linear.out.layout);
    emit_linear(builder, linear, scaling);
    program_.notes.push_back({"fuse", scaling.node, "the product's thin factor is scaled instead"});
  }

  // Of a product with a thin result, the factor that is as thin.
  static Use Linear::* thin_factor(const Linear& linear) {
    if (linear.type != 0 || linear.thin_x || linear.packed_x) return nullptr;
    if (is_thin(linear.columns(), linear.rows())) return &Linear::weight;
    return is_thin(linear.rows(), linear.columns()) ? &Linear::x : nullptr;
  }

  // (s g) B becomes g (s B). Once all of its readers have changed so, s g is not made.
  void unscale_wide_factor(OpId id) {
    while (std::optional<Linear> linear = linear_at(id)) {
      const auto thin = thin_factor(*linear);
      if (thin == nullptr || ((*linear).*thin).layout->dtype != DType::Float32) return;
      Use& wide = thin == &Linear::x ? linear->weight : linear->x;
      const OpId producer = movable_producer(wide, id);
      if (producer == kNone || !scaled_position(at(producer))) return;
      const Op scaling = at(producer);
      const Use& original = scaling.inputs[*scaled_position(scaling)];
      const Layout& made = *scaling.outputs[0].layout;
      if (!is_plain(original, made) || !made.is_contiguous() || !program_.covers(original) ||
          !has_only_thin_readers(wide.value)) {
        return;
      }
      const Op product = at(id);
      Builder builder = reopen(id, product);
      wide.value = original.value;
      (*linear).*thin = scaled(builder, scaling, (*linear).*thin);
      emit_linear(builder, *linear, product);
      program_.notes.push_back({"fuse", scaling.node, "a product's thin factor is scaled instead"});
    }
  }

  bool has_only_thin_readers(ValueId value) const {
    return std::ranges::all_of(flow_.readers[value], [&](OpId reader) {
      const Op& op = program_.ops[reader];
      if (scaled_position(op)) return has_only_thin_readers(op.results[0].value);
      const std::optional<Linear> linear = as_linear(program_, op, thresholds_);
      return linear && thin_factor(*linear) != nullptr;
    });
  }

  // y + t B becomes a product with an addend. So does the residual's sum after a merged product.
  void take_sum(OpId id) {
    if (!is_plain_add(*at(id).schema, *at(id).attrs)) return;
    for (const size_t side : {1, 0}) {
      std::optional<Moved> moved = moved_product(at(id).inputs[side], id);
      if (!moved) continue;
      const Op sum = at(id);
      Linear& linear = moved->linear;
      const Layout& out = *linear.out.layout;
      if (linear.addend || !is_plain(sum.inputs[1 - side], out) || !is_plain(sum.outputs[0], out)) {
        continue;
      }
      Builder builder = reopen(id, moved->op);
      linear.addend = shaped(sum.inputs[1 - side], out);
      linear.out = shaped(sum.outputs[0], out);
      emit_linear(builder, linear, sum);
      program_.notes.push_back({"fuse", sum.node, "the sum is taken inside its product"});
      return;
    }
  }

  void merge_with_addend(OpId id) {
    const std::optional<Linear> later = linear_at(id);
    const std::optional<Moved> moved = later ? moved_product(later->addend, id) : std::nullopt;
    if (!moved) return;
    const Op replaced = at(id);
    const Linear& earlier = moved->linear;
    const bool thin_is_later = later->depth() < earlier.depth();
    const Linear& thin = thin_is_later ? *later : earlier;
    Linear merged = thin_is_later ? earlier : *later;
    if (!is_thin(thin.depth(), merged.depth()) || thin.type != 0 || thin.thin_x || merged.thin_x ||
        (thin.bias && merged.bias) || !same_operand(later->addend, earlier.out) ||
        moved->op.origin.precision != replaced.origin.precision) {
      return;
    }
    merged.thin_x = thin.x;
    merged.thin_weight = thin.weight;
    if (thin.bias) merged.bias = thin.bias;
    merged.addend = earlier.addend;
    merged.out = later->out;
    Builder builder = reopen(id, thin_is_later ? moved->op : replaced);
    emit_linear(builder, merged, replaced);
    program_.notes.push_back(
        {"fuse", (thin_is_later ? replaced : moved->op).node,
         fmt::format("a product of depth {} runs inside the one it is added to", thin.depth())});
  }

  Program& program_;
  const Thresholds& thresholds_;
  const Views views_;
  const Flow flow_;
  Replacements replacements_;
};

}  // namespace

void fold_thin_products(Program& program, const Variant& variant) {
  ThinProducts(program, variant.options.thresholds).run();
}

}  // namespace wherry::plan
