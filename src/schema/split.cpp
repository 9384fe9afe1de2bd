#include "schema/split.h"

#include <charconv>
#include <map>
#include <numeric>

namespace wherry {
namespace {

using Words = std::vector<std::string_view>;

Words words_of(std::string_view text, std::string_view separators) {
  Words words;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string_view::npos;) {
    words.push_back(text.substr(at, text.find_first_of(separators, at) - at));
    at += words.back().size();
  }
  return words;
}

// One operand of a pattern. The generator has checked its form.
struct Term {
  Words words;
  bool added = false;
};

std::vector<Term> terms_of(std::string_view pattern) {
  std::vector<Term> terms;
  for (const std::string_view text : words_of(pattern, ",>")) {
    terms.push_back({words_of(text, " +-"), text.find('+') != std::string_view::npos});
    if (terms.back().words.empty()) terms.pop_back();  // An op with no tensor arguments.
  }
  return terms;
}

const SplitRules* rules_of(const Schema& op) {
  static const auto by_id = [] {
    std::vector<const SplitRules*> table;
    for (const SplitRules& rules : declared_splits()) {
      const size_t id = schema_named(rules.op).interned.id;
      table.resize(std::max(table.size(), id + 1));
      table[id] = &rules;
    }
    return table;
  }();
  return op.interned.id < by_id.size() ? by_id[op.interned.id] : nullptr;
}

}  // namespace

SplitBuilder::SplitBuilder(const Schema& op, const Operands& operands)
    : op_(op), operands_(operands) {
  split_.added.resize(operands.inputs.size());
}

const View& SplitBuilder::operand(size_t position) const {
  const size_t inputs = operands_.inputs.size();
  return position < inputs ? operands_.inputs[position] : operands_.outputs[position - inputs];
}

// A size of one broadcasts, so that operand lacks the axis.
void SplitBuilder::place(const Label& label, size_t operand, AxisDim dim) {
  const size_t inputs = operands_.inputs.size();
  const auto at = static_cast<size_t>(std::ranges::find(labels_, label) - labels_.begin());
  if (at == labels_.size()) {
    labels_.push_back(label);
    split_.axes.push_back({.inputs = std::vector<AxisDim>(inputs),
                           .outputs = std::vector<AxisDim>(operands_.outputs.size())});
  }
  const int64_t size = this->operand(operand).shape[dim.dim];
  if (size == 1 && dim.block == 0) return;
  Axis& axis = split_.axes[at];
  if (dim.block == 0) axis.extent = std::gcd(axis.extent, size);
  (operand < inputs ? axis.inputs[operand] : axis.outputs[operand - inputs]) = dim;
}

// Of a group that is named after an argument: that number, or as many as the list is long.
std::optional<int64_t> SplitBuilder::fixed_length(std::string_view group) const {
  const auto found = std::ranges::find(op_.arguments, group, &Argument::name);
  if (found == op_.arguments.end()) return {};
  if (found->type == ArgType::TensorList) {
    return std::ssize(operands_.inputs) - std::ssize(op_.tensors) + 1;
  }
  if (found->is_tensor()) return {};
  const Attr& attr = operands_.attrs[op_.attr_index(group)];
  const auto* list = std::get_if<Dims>(&attr);
  return list == nullptr ? std::get<int64_t>(attr) : list->size();
}

void SplitBuilder::pattern(std::string_view text) {
  const std::vector<Term> terms = terms_of(text);
  const size_t inputs = operands_.inputs.size();
  const auto term_of = [&](size_t position) -> const Term& {
    return terms[position < inputs ? static_cast<size_t>(op_.argument_at(position, inputs))
                                   : op_.tensors.size() + position - inputs];
  };
  // A free group is as long as it is in the longest operand that has no other free group.
  std::map<std::string_view, int64_t> lengths;
  const auto length_of = [&](std::string_view word) {
    return word[0] == '*' ? fixed_length(word.substr(1)) : 1;
  };
  for (size_t position = 0; position < count(); ++position) {
    int64_t left = operand(position).ndim();
    Words free;
    for (const std::string_view word : term_of(position).words) {
      const std::optional<int64_t> length = length_of(word);
      left -= length.value_or(0);
      if (!length) free.push_back(word);
    }
    if (free.size() == 1) lengths[free[0]] = std::max(lengths[free[0]], left);
  }

  for (size_t position = 0; position < count(); ++position) {
    const Term& term = term_of(position);
    if (term.added) split_.added[position] = true;
    if (term.added && term.words == terms[op_.tensors.size()].words) split_.carry = position;
    if (!operand(position)) continue;
    // From the right, as broadcasting goes. `*_` takes whatever the other words leave.
    int64_t dim = operand(position).ndim();
    for (size_t at = term.words.size(); at-- > 0;) {
      std::string_view word = term.words[at];
      int64_t length = length_of(word).value_or(lengths[word]);
      if (word == "*_") length = std::max<int64_t>(dim - static_cast<int64_t>(at), 0);
      const auto named = std::ranges::find(op_.arguments, word.substr(1), &Argument::name);
      const bool is_list = word[0] == '*' && named != op_.arguments.end() &&
                           (named->type == ArgType::TensorList || named->type == ArgType::IntList);
      int64_t block = 0;
      if (const size_t slash = word.find('/'); slash != std::string_view::npos) {
        std::from_chars(word.data() + slash + 1, word.data() + word.size(), block);
        word = word.substr(0, slash);
      }
      for (; length > 0 && dim > 0; --length) {
        --dim;
        if (!is_list && word != "_" && word != "*_") place({word, length}, position, {dim, block});
      }
    }
  }
}

void SplitBuilder::elementwise() {
  for (size_t position = count(); position-- > 0;) {
    const int64_t ndim = operand(position).ndim();
    for (int64_t dim = 0; dim < ndim; ++dim) place({"", ndim - dim}, position, {dim});
  }
}

void SplitBuilder::all_but(const Dims& dims) {
  const Dims& shape = operand(0).shape;
  for (int64_t dim = 0; dim < shape.size(); ++dim) {
    bool alike = !dims.contains(dim);
    for (size_t position = 0; position < count(); ++position) {
      const View& other = operand(position);
      alike = alike && other.ndim() == shape.size() && other.shape[dim] == shape[dim];
    }
    for (size_t position = 0; alike && position < count(); ++position) {
      place({"", dim}, position, {dim});
    }
  }
}

void SplitBuilder::reduces(const Dims& dims, std::optional<Combine> combine) {
  const int64_t ndim = operand(0).ndim();
  const bool keeps_dims = operands_.outputs[0].ndim() == ndim;
  for (int64_t dim = 0, kept = 0; dim < ndim; ++dim) {
    const bool reduced = dims.contains(dim);
    if (reduced && !combine) continue;
    place({"", dim}, 0, {dim});
    if (reduced) {
      split_.axes.back().combine = *combine;
      continue;
    }
    for (size_t position = 1; position < count(); ++position) {
      place({"", dim}, position, {keeps_dims ? dim : kept});
    }
    ++kept;
  }
}

void SplitBuilder::start(std::string_view axis, std::string_view attr, int64_t sign) {
  const auto found = std::ranges::find(labels_, axis, &Label::first);
  if (found == labels_.end()) return;
  Axis& moved = split_.axes[static_cast<size_t>(found - labels_.begin())];
  moved.start_attr = op_.attr_index(attr);
  moved.start_sign = sign;
}

Split SplitBuilder::take() {
  std::erase_if(split_.axes, [](const Axis& axis) { return axis.extent < 2; });
  return std::move(split_);
}

int split_choice(const Schema& op, std::span<const Attr> attrs) {
  const SplitRules* rules = rules_of(op);
  return rules == nullptr ? -1 : rules->choose(attrs);
}

std::string_view split_text(const Schema& op) {
  const SplitRules* rules = rules_of(op);
  if (rules != nullptr) return rules->text;
  return op.elementwise ? "elementwise" : "";
}

Split split_of(const Schema& op, const Operands& operands) {
  const auto is_empty = [](const View& x) { return x && x.numel() == 0; };
  if (std::ranges::any_of(operands.inputs, is_empty) ||
      std::ranges::any_of(operands.outputs, is_empty)) {
    return {};
  }
  SplitBuilder split(op, operands);
  if (const int choice = split_choice(op, operands.attrs); choice >= 0) {
    rules_of(op)->apply(choice, operands.attrs, split);
  } else if (op.elementwise) {
    split.elementwise();
  }
  return split.take();
}

}  // namespace wherry
