// The ops that stand for a linear layer, its cross-entropy and their gradients. Rows that count
// are moved to the front, so that the products of tiles that hold none can be skipped.
#include "plan/rewrite/loss.h"
#include "schema/rules/loss.h"

namespace wherry::plan {
namespace {

using rules::kReduceMean;
using rules::kReduceNone;

class Tiler {
 public:
  Tiler(Program& program, const Loss& loss)
      : program_(program),
        loss_(loss),
        build_(program, ops_),
        entropy_(model(loss.entropy)),
        head_(model(loss.head)),
        reduction_(std::get<int64_t>(entropy_.attr("reduction"))),
        ignored_(entropy_.attr("ignore_index")),
        smoothing_(entropy_.attr("label_smoothing")),
        class_weights_(entropy_.input("weight")),
        wide_(entropy_.outputs[0].layout->dtype),
        by_classes_(loss.tile_classes < loss.classes()) {}

  TiledLoss run() {
    TiledLoss tiled;
    sort_rows();
    if (loss_.twice || loss_.backward == kNone) {
      for (int64_t first = 0; first < loss_.classes(); first += loss_.tile_classes) {
        for (Rows& rows : tiles_) forward(rows, first);
      }
      finish_loss();
      tiled.forward = std::exchange(ops_, {});
    }
    if (loss_.backward != kNone) backward();
    tiled.backward = std::move(ops_);
    return tiled;
  }

 private:
  struct Rows {
    int64_t first = 0;
    Use places, targets;
    Use x, statistics, losses, dx;
  };

  Op model(OpId id) const {
    Op op = program_.ops[id];
    op.in_loss = true;
    return op;
  }
  int64_t classes_from(int64_t first) const {
    return std::min(loss_.tile_classes, loss_.classes() - first);
  }
  Use filled(const Dims& shape, int value, DType dtype) {
    return build_.emit("full", {}, {shape, Scalar(value), dtype});
  }
  Use selected(const Use& x, const Use& places) {
    return build_.emit("index_select", {x, places}, {int64_t{0}});
  }
  // Adds a tile's rows at the places that they came from.
  Use returned(const Use& total, const Rows& rows, const Use& part) {
    return build_.emit("index_add", {total, rows.places, part}, {int64_t{0}, Scalar(1)});
  }
  Use gated(const Rows& rows, const Product& product, DType dtype, const Target& target = {}) {
    build_.set_gate({count_.value, rows.first});
    return build_.product(product, dtype, target);
  }

  Use through(const std::vector<OpId>& links, Use tile) {
    for (const OpId id : links) {
      Op link = model(id);
      for (Use& input : link.inputs) input = input.layout->ndim() > 0 ? tile : input;
      tile = build_.fresh(contiguous_layout(tile.layout->shape, link.outputs[0].layout->dtype));
      link.outputs = {tile};
      link.results = {{tile.value}};
      build_.add(std::move(link));
    }
    return tile;
  }

  void sort_rows() {
    build_.stand_for(entropy_);
    const Use& target = entropy_.input("target");
    const std::vector<Use> sorted = build_.emit_all("counted_first", {target, class_weights_},
                                                    {loss_.classes(), ignored_, wide_});
    order_ = sorted[0];
    count_ = sorted[1];
    divisor_ = sorted[2];
    const Use targets = selected(target, order_);
    for (int64_t first = 0; first < loss_.rows(); first += loss_.tile_rows) {
      const int64_t count = std::min(loss_.tile_rows, loss_.rows() - first);
      tiles_.push_back(
          {first, build_.sliced(order_, 0, first, count), build_.sliced(targets, 0, first, count)});
    }
  }

  Use logits_of(Rows& rows, int64_t first, bool again) {
    head_.replayed = again;
    build_.stand_for(head_);
    if (!rows.x) rows.x = selected(loss_.logits.a, rows.places);
    const int64_t count = classes_from(first);
    const Product product{rows.x, build_.sliced(loss_.logits.b, 1, first, count),
                          build_.sliced(loss_.logits.bias, 0, first, count)};
    return through(loss_.forward_links, gated(rows, product, loss_.logits.out.layout->dtype));
  }

  Use forward(Rows& rows, int64_t first) {
    const Use logits = logits_of(rows, first, false);
    build_.stand_for(entropy_);
    if (by_classes_) {
      rows.statistics =
          build_.emit("cross_entropy_part", {logits, rows.targets, class_weights_, rows.statistics},
                      {first, ignored_, smoothing_});
    } else {
      const std::vector<Use> made =
          build_.emit_all("cross_entropy", {logits, rows.targets, class_weights_},
                          {kReduceNone, ignored_, smoothing_});
      rows.losses = made[0];
      rows.statistics = made[1];
    }
    return logits;
  }

  void finish_loss() {
    build_.stand_for(entropy_);
    Use losses = filled({loss_.rows()}, 0, wide_);
    for (Rows& rows : tiles_) {
      if (by_classes_) {
        rows.losses =
            build_.emit("cross_entropy_of_parts", {rows.statistics, rows.targets, class_weights_},
                        {loss_.classes(), ignored_, smoothing_, wide_});
      }
      losses = returned(losses, rows, rows.losses);
    }
    if (reduction_ != kReduceNone) losses = build_.emit("sum", {losses}, {Dims{0}, false});
    if (reduction_ == kReduceMean) losses = build_.emit("div", {losses, divisor_});
    build_.copy(losses, {entropy_.outputs[0]});
  }

  // The gradient of each sorted row's loss.
  Use seeds(const Use& grad) {
    if (reduction_ == kReduceNone) return selected(grad, order_);
    Use seed = loss_.scale_later ? filled({}, 1, wide_) : grad;
    // Divide by the weight of the whole batch: a tile's own would weight tiles unequally.
    if (reduction_ == kReduceMean) seed = build_.emit("div", {seed, divisor_});
    const Use all = build_.fresh(contiguous_layout({loss_.rows()}, wide_));
    build_.copy(seed, {all});
    return all;
  }

  Use logits_gradient(Rows& rows, int64_t first, const Use& seed, const Op& backward) {
    const Use logits = loss_.twice ? logits_of(rows, first, true) : forward(rows, first);
    build_.stand_for(backward);
    std::vector<Use> inputs{build_.sliced(seed, 0, rows.first, rows.places.layout->numel()), logits,
                            rows.targets, class_weights_, rows.statistics};
    if (by_classes_) {
      return build_.emit("cross_entropy_part_backward", std::move(inputs),
                         {first, loss_.classes(), ignored_, smoothing_});
    }
    return build_.emit("cross_entropy_backward", std::move(inputs),
                       {kReduceNone, ignored_, smoothing_});
  }

  void add_input_gradient(Rows& rows, int64_t first, const Use& gradient, Use& total) {
    const LogitsReader& wanted = loss_.input_gradient;
    const DType dtype = wanted.out.layout->dtype;
    const bool last = first + loss_.tile_classes >= loss_.classes();
    const Use weight =
        build_.transposed(build_.sliced(loss_.logits.b, 1, first, classes_from(first)));
    rows.dx =
        gated(rows, {gradient, weight, {}, rows.dx}, last ? dtype : rules::accumulator(dtype));
    if (last)
      total = returned(total ? total : filled(wanted.out.layout->shape, 0, dtype), rows, rows.dx);
  }

  void backward() {
    const Op op = model(loss_.backward);
    build_.stand_for(op);
    const Use seed = seeds(op.input("grad"));
    const LogitsReader& weight = loss_.weight_gradient;
    const int64_t parts = ceil_div(loss_.classes(), loss_.tile_classes);
    const auto whole = [&](const LogitsReader& reader) {
      const Layout& out = *reader.out.layout;
      return reader ? build_.fresh(contiguous_layout(out.shape, out.dtype)) : Use{};
    };
    const Use dweight = whole(weight);
    const Use dbias = whole(loss_.bias_gradient);
    PartialWrites weight_parts(build_, dweight.value, parts);
    PartialWrites bias_parts(build_, dbias.value, parts);
    Use dx;
    for (int64_t first = 0; first < loss_.classes(); first += loss_.tile_classes) {
      const auto part_of = [&](const Use& use) {
        return by_classes_ ? build_.sliced(use, 0, first, classes_from(first)) : use;
      };
      Use weight_total = loss_.scale_later ? Use{} : part_of(weight.addend);
      Use bias_total;
      for (Rows& rows : tiles_) {
        const Use gradient = through(loss_.backward_links, logits_gradient(rows, first, seed, op));
        if (loss_.input_gradient) add_input_gradient(rows, first, gradient, dx);
        if (dbias) {
          const Use sum = build_.emit("column_sum", {gradient});
          bias_total = bias_total ? build_.emit("add", {bias_total, sum}, {Scalar(1)}) : sum;
        }
        if (!weight) continue;
        Product product{build_.transposed(gradient), rows.x, {}, weight_total};
        if (!loss_.classes_first) product = {build_.transposed(rows.x), gradient, {}, weight_total};
        weight_total = gated(rows, product, rules::accumulator(weight.out.layout->dtype));
      }
      if (weight) build_.copy(weight_total, weight_parts.next(part_of(dweight)));
      if (dbias) build_.copy(bias_total, bias_parts.next(part_of(dbias)));
    }
    if (!loss_.twice) finish_loss();
    build_.stand_for(op);
    deliver(dx, loss_.input_gradient, op.input("grad"), true);
    deliver(dweight, weight, op.input("grad"), loss_.scale_later);
    deliver(dbias, loss_.bias_gradient, op.input("grad"), false);
  }

  void deliver(Use gradient, const LogitsReader& wanted, const Use& scale, bool lacks_addend) {
    if (!wanted) return;
    if (loss_.scale_later) gradient = build_.emit("mul", {gradient, scale});
    if (lacks_addend && wanted.addend) {
      gradient = build_.emit("add", {gradient, wanted.addend}, {Scalar(1)});
    }
    build_.copy(gradient, {wanted.out});
  }

  Program& program_;
  const Loss& loss_;
  std::vector<Op> ops_;
  Builder build_;
  Op entropy_;
  Op head_;
  int64_t reduction_;
  Attr ignored_;
  Attr smoothing_;
  Use class_weights_;
  DType wide_;  // Of losses.
  bool by_classes_;
  Use order_, count_, divisor_;
  std::vector<Rows> tiles_;
};

}  // namespace

TiledLoss tile_loss(Program& program, const Loss& loss) { return Tiler(program, loss).run(); }

}  // namespace wherry::plan
