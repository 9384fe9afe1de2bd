#include "runtime/plan_cache.h"

#include <bit>
#include <mutex>

#include "plan/passes.h"
#include "plan/rewrite/rewrite.h"
#include "runtime/runtime.h"

namespace wherry::runtime {
namespace {

// A step takes about a kilobyte. A large budget lends the cache a share of itself.
constexpr size_t kMostSteps = 24'000;
constexpr int64_t kBudgetPerStep = 32 * plan::kKiB;
constexpr size_t kMostPlans = 32;
constexpr size_t kMostPlansInBudget = 128;
constexpr size_t kFewestPlans = 4;

class Digest {
 public:
  template <class... Words>
  void add(Words... words) {
    (mix(static_cast<uint64_t>(words)), ...);
  }
  void add_dims(const Dims& dims) {
    add(dims.size());
    for (const int64_t value : dims) add(value);
  }
  void add_values(const std::vector<graph::Value>& values) {
    add(values.size());
    for (const auto& [buffer, version, layout] : values) {
      add(buffer, layout.offset,
          static_cast<int>(layout.dtype) * 4 + (layout.present ? 2 : 0) +
              (layout.is_number ? 1 : 0));
      add_dims(layout.shape);
      add_dims(layout.strides);
    }
  }
  void add_attr(const Attr& attr) {
    if (const auto* flag = std::get_if<bool>(&attr)) add(*flag);
    if (const auto* number = std::get_if<int64_t>(&attr)) add(*number);
    if (const auto* dtype = std::get_if<DType>(&attr)) add(*dtype);
    if (const auto* dims = std::get_if<Dims>(&attr)) add_dims(*dims);
  }
  PlanKey key() const { return {first_, second_}; }

 private:
  static uint64_t scrambled(uint64_t word, uint64_t odd) {
    word *= odd;
    return (word ^ word >> 32) * odd;
  }
  void mix(uint64_t word) {
    first_ = scrambled(std::rotl(first_, 23) ^ word, 0x9e3779b97f4a7c15);
    second_ = scrambled(std::rotl(second_, 41) + word, 0xd6e8feb86659fd93);
  }

  uint64_t first_ = 1;
  uint64_t second_ = 2;
};

struct Cache {
  std::mutex mutex;
  std::vector<std::pair<PlanKey, std::shared_ptr<CachedPlan>>> entries;  // The latest first.
  int64_t made = 0;
};

Cache& cache() {
  static auto* shared = new Cache;
  return *shared;
}

}  // namespace

PlanKey key_of(const graph::Graph& graph, const plan::Options& options) {
  Digest digest;
  const auto& [logits, redo, tile, rows, arena, large, axis] = options.thresholds;
  digest.add(options.budget, options.offload.empty(), options.threads, options.verify);
  digest.add(logits, redo, tile, rows, arena, large, axis);
  for (const plan::Pass& pass : plan::all_passes()) digest.add(options.is_on(pass.switch_name));
  digest.add(graph.buffers.size());
  for (const graph::Buffer& buffer : graph.buffers) {
    const Role role = buffer.identity.role;
    digest.add(buffer.bytes, buffer.kind, buffer.on_disk, buffer.shared && !options.offload.empty(),
               buffer.released, role == Role::Parameter, role == Role::OptimizerState);
  }
  for (const graph::Node& node : graph.nodes) {
    digest.add(node.op->interned.id, node.dtype, node.origin.phase, node.origin.precision,
               plan::inspected_scalars(node));
    digest.add_values(node.inputs);
    digest.add_values(node.outputs);
    for (const Attr& attr : node.attrs) digest.add_attr(attr);
  }
  return digest.key();
}

std::shared_ptr<CachedPlan> find_plan(const PlanKey& key) {
  const std::scoped_lock lock(cache().mutex);
  auto& entries = cache().entries;
  const auto found = std::ranges::find_if(entries, [&](const auto& e) { return e.first == key; });
  if (found == entries.end()) return nullptr;
  std::rotate(entries.begin(), found, found + 1);
  return entries.front().second;
}

void keep_plan(const PlanKey& key, std::shared_ptr<CachedPlan> plan, int64_t budget) {
  const std::scoped_lock lock(cache().mutex);
  auto& entries = cache().entries;
  ++cache().made;
  std::erase_if(entries, [&](const auto& entry) { return entry.first == key; });
  entries.emplace(entries.begin(), key, std::move(plan));
  const size_t most_steps = std::max(kMostSteps, static_cast<size_t>(budget / kBudgetPerStep));
  const size_t most_plans = most_steps > kMostSteps ? kMostPlansInBudget : kMostPlans;
  size_t kept = 0;
  for (size_t steps = 0; kept < std::min(entries.size(), most_plans); ++kept) {
    steps += entries[kept].second->plan.schedule.steps.size();
    if (steps > most_steps && kept >= kFewestPlans) break;
  }
  entries.resize(kept);
}

void clear_plans() {
  const std::scoped_lock lock(cache().mutex);
  cache().entries.clear();
}

int64_t plans_made() {
  const std::scoped_lock lock(cache().mutex);
  return cache().made;
}

}  // namespace wherry::runtime
