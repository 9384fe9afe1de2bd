// Runs the tape backward.
#include <algorithm>
#include <unordered_map>

#include "api/composite.h"
#include "autograd/autograd.h"
#include "autograd/leaf.h"
#include "autograd/origin_scope.h"
#include "autograd/state.h"
#include "core/system/interrupt.h"
#include "core/tracking/journal.h"
#include "core/tracking/trace.h"

namespace wherry::autograd {
namespace {

struct Task {
  Node* node = nullptr;
  std::vector<Tensor> grads;  // By output.
  int waiting = 0;            // Edges that lead here from nodes that have yet to run.
  bool runs = false;          // Something beyond this node is wanted.
  bool done = false;
  std::vector<size_t> captures;  // The request's inputs that this node made.

  bool is_wanted() const { return runs || !captures.empty(); }
};

// Sums a gradient down to its tensor's shape, and casts it.
Tensor fitted(Tensor gradient, const Layout& wanted, const Node& from) {
  if (gradient.shape() != wanted.shape) {
    const bool only_ones_missing =
        gradient.ndim() < wanted.ndim() &&
        Dims::filled(wanted.ndim() - gradient.ndim(), 1) + gradient.shape() == wanted.shape;
    try {
      gradient = only_ones_missing ? ops::reshape(gradient, wanted.shape)
                                   : ops::sum_to(gradient, wanted.shape);
    } catch (Error& error) {
      error.prepend(
          fmt::format("the backward of {} gave an invalid gradient: ", to_string(from.name())));
      throw;
    }
  }
  return ops::to(std::move(gradient), wanted.dtype);
}

Tensor first_gradient(const Tensor& root, Tensor given) {
  require(requires_grad(root),
          "backward: the tensor does not require grad and does not have a grad_fn");
  if (given) {
    require(given.shape() == root.shape(), "backward: the gradient is {} and its tensor is {}",
            given.shape(), root.shape());
    return ops::to(std::move(given), root.dtype());
  }
  require(root.numel() == 1,
          "backward: grad can be implicitly created only for scalar outputs, and this one is {}",
          root.shape());
  return ops::full(root.shape(), 1, root.dtype());
}

class Engine : public Flow {
 public:
  Engine(Request& request, bool accumulates)
      : request_(request),
        accumulates_(accumulates),
        mode_(request.create_graph),
        is_nested_(std::exchange(in_backward(), true)),
        captured_(request.inputs.size()) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() override { in_backward() = is_nested_; }

  std::vector<Tensor> run() {
    const trace::Scope span("backward", "phase");
    Origin origin = current_origin();
    origin.phase = Phase::Backward;
    const OriginScope scope(origin);
    request_.gradients.resize(request_.roots.size());
    for (size_t i = 0; i < request_.roots.size(); ++i) {
      Tensor gradient = first_gradient(request_.roots[i], std::move(request_.gradients[i]));
      const Edge& edge = roots_.emplace_back(edge_of(request_.roots[i]));
      discover(*edge.node);
      add(tasks_[edge.node.get()].grads[edge.output], std::move(gradient));
    }
    std::sort(order_.begin(), order_.end(),
              [](const Task* a, const Task* b) { return a->node->id() < b->node->id(); });
    mark_wanted();
    std::for_each(order_.rbegin(), order_.rend(), [&](Task* task) { visit(*task); });
    return std::move(captured_);
  }

  Tensor take_grad(size_t output) override { return std::move(current_->grads[output]); }

  bool wants(size_t input) const override {
    const Edge& edge = current_->node->next()[input];
    return edge && tasks_.at(edge.node.get()).is_wanted();
  }

  Tensor take_total(size_t input) override { return std::move(total_of(input)); }

  void give(size_t input, Tensor gradient) override {
    if (!gradient || !wants(input)) return;
    const Node& node = *current_->node;
    const Edge& edge = node.next()[input];
    add(total_of(input), fitted(std::move(gradient), edge.node->outputs[edge.output], node));
  }

  bool is_last_use() const override { return !request_.retain_graph && !must_be_restorable(); }

 private:
  static void add(Tensor& total, Tensor gradient) {
    total = total ? std::move(total) + std::move(gradient) : std::move(gradient);
  }

  Tensor& total_of(size_t input) {
    const Edge& edge = current_->node->next()[input];
    return tasks_.at(edge.node.get()).grads[edge.output];
  }

  // Whether the current node is older than a recording, which may yet be abandoned.
  bool must_be_restorable() const {
    const Journal* journal = Journal::current();
    return journal != nullptr && journal->predates(current_->node->id());
  }

  Task& task_of(Node& node) {
    Task& task = tasks_[&node];
    if (task.node == nullptr) {
      task.node = &node;
      task.grads.resize(node.outputs.size());
      order_.push_back(&task);
    }
    return task;
  }

  void discover(Node& root) {
    size_t next = order_.size();
    task_of(root);
    for (; next < order_.size(); ++next) {
      for (const Edge& edge : order_[next]->node->next()) {
        if (edge) ++task_of(*edge.node).waiting;
      }
    }
  }

  void mark_wanted() {
    for (size_t i = 0; i < request_.inputs.size(); ++i) {
      const Tensor& input = request_.inputs[i];
      require(requires_grad(input), "One of the differentiated Tensors does not require grad");
      if (accumulates_) retain_grad(input);
      const Edge& edge = inputs_.emplace_back(edge_of(input));
      const auto found = tasks_.find(edge.node.get());
      if (found == tasks_.end()) continue;
      found->second.captures.push_back(i);
      found->second.runs = accumulates_ && edge.node->is_accumulator();
    }
    for (Task* task : order_) {
      current_ = task;
      task->runs = task->runs || request_.inputs.empty();
      for (size_t i = 0; !task->runs && i < task->node->next().size(); ++i) task->runs = wants(i);
    }
  }

  void watch(Task& task) const {
    for (size_t i = 0; i < task.node->watchers.size(); ++i) {
      const std::shared_ptr<Watchers> watchers = task.node->watchers[i];
      Tensor& grad = task.grads[i];
      if (!watchers || !grad) continue;
      // A copy, since a hook may remove itself.
      for (const auto& [key, hook] : HookList(watchers->before)) {
        grad = for_user(std::move(grad));
        Tensor replaced = hook(grad);
        if (!replaced) continue;
        require(replaced.shape() == grad.shape() && replaced.dtype() == grad.dtype(),
                "a hook was given a gradient that is {}, and returned {}", grad.layout(),
                replaced.layout());
        grad = std::move(replaced);
      }
      const Tensor retaining(watchers->retaining.lock());
      if (retaining && accumulates_) accumulate(retaining, grad);
    }
  }

  void execute(Task& task) {
    Node& node = *task.node;
    require(!node.spent,
            "Trying to backward through the graph a second time: what {} saved has been freed. "
            "Pass retain_graph=True to the first backward()",
            to_string(node.name()));
    current_ = &task;
    if (!request_.retain_graph && node.has_saved()) {
      node.spent = true;
      if (must_be_restorable()) {
        Journal::current()->remember([owner = node.weak_from_this()] {
          if (const auto alive = owner.lock()) alive->spent = false;
        });
      }
    }
    node.apply(*this);
    if (is_last_use()) node.release_saved();
  }

  // `served` is the node whose origin the work has.
  void complete(Task& task, const Node& served) {
    if (std::exchange(task.done, true) || !task.is_wanted()) return;
    Origin origin = served.origin();
    origin.phase = Phase::Backward;
    const OriginScope scope(origin);
    watch(task);
    for (const size_t i : task.captures) {
      if (!accumulates_) captured_[i] = for_user(task.grads[inputs_[i].output]);
    }
    const auto present = [](const Tensor& grad) { return static_cast<bool>(grad); };
    if (task.runs && std::any_of(task.grads.begin(), task.grads.end(), present)) execute(task);
    task.grads.clear();
  }

  // A leaf gets its gradient as soon as that is whole, so that a hook can use it and free it.
  void visit(Task& task) {
    poll_interrupt();
    complete(task, *task.node);
    for (const Edge& edge : task.node->next()) {
      if (!edge || !edge.node->is_accumulator()) continue;
      Task& leaf = tasks_.at(edge.node.get());
      if (--leaf.waiting == 0) complete(leaf, *task.node);
    }
  }

  Request& request_;
  bool accumulates_;
  GradMode mode_;
  bool is_nested_;
  std::vector<Edge> roots_;
  std::vector<Edge> inputs_;
  std::unordered_map<const Node*, Task> tasks_;
  std::vector<Task*> order_;
  Task* current_ = nullptr;
  std::vector<Tensor> captured_;
};

}  // namespace

void backward(Request request) { Engine(request, true).run(); }

std::vector<Tensor> gradients(Request request) {
  require(!request.inputs.empty(), "grad: `inputs` must not be empty");
  return Engine(request, false).run();
}

}  // namespace wherry::autograd
