// The budget: what the process holds now, and what is left for a plan.
#include <map>

#include "core/system/process.h"
#include "core/tracking/trace.h"
#include "runtime/arena.h"
#include "runtime/prepared.h"
#include "runtime/report.h"

namespace wherry::runtime {
namespace {

using plan::kKiB;
using plan::kMiB;

// Library code that is paged in, generated code, and each thread's stack and heap.
constexpr int64_t kColdAllowance = 14 * kMiB;
constexpr int64_t kThreadAllowance = 96 * kKiB;
// What is left of that once other plans have run, and once this one has.
constexpr int64_t kNewPlanAllowance = 8 * kMiB;
constexpr int64_t kWarmAllowance = 2 * kMiB;
// The next call is recorded while this call's memory is still held.
constexpr int64_t kNodeAllowance = 512;
// Two processes that do the same differ by about this much.
constexpr int64_t kMinimumMargin = 4 * kMiB;
// Several times what planning has been seen to take.
constexpr int64_t kPlanningRoom = 256 * kMiB;
constexpr int64_t kPlanningRoomANode = 16 * kKiB;

std::atomic<int64_t> lasting_growth{0};

class ProcessMemory {
 public:
  ProcessMemory(const graph::Graph& graph, std::span<const Binding> bindings,
                const plan::Options& options)
      : options_(options), nodes_(std::ssize(graph.nodes)) {
    for (size_t id = 0; id < bindings.size(); ++id) {
      const Storage* storage = bindings[id].storage.get();
      if (storage == nullptr || storage->state() == StorageState::OnDisk) continue;
      const bool resident = storage->state() == StorageState::Resident;
      correction_ += (resident ? 0 : storage->bytes()) - graph.buffers[id].bytes;
    }
    measure();
  }

  void measure() {
    resident_ = resident_bytes();
    idle_ = idle_arena_bytes();
  }

  void drop_kept_blocks() {
    memory::release_cache();
    measure();
  }

  // Gives back all that is held for no tensor, so that the figures are exact.
  void settle() {
    release_arena();
    drop_kept_blocks();
  }

  // The same, but for an arena that leaves ample room to plan in: a run with many shapes would
  // otherwise fault all its pages in again for each.
  void make_room_to_plan() {
    drop_kept_blocks();
    const int64_t room = kPlanningRoom + kPlanningRoomANode * nodes_;
    if (idle_ > 0 && options_.budget > 0 && resident_ + room > options_.budget) settle();
  }

  // Planning a long program can take more than running it.
  void note_planning(int64_t peak_before) {
    const int64_t peak = resident_peak_bytes();
    const int64_t reached =
        peak > peak_before ? peak : resident_bytes() - options_.freed_before_run;
    planning_peak_ = std::max(planning_peak_, reached - idle_);
  }

  int64_t held() const { return resident_ - idle_ - options_.freed_before_run; }
  int64_t other() const { return std::max<int64_t>(held() + correction_, 0); }

  int64_t allowance(bool has_run) const {
    const int64_t cold = kColdAllowance + kThreadAllowance * options_.threads - lasting_growth;
    return (has_run ? kWarmAllowance : std::max(cold, kNewPlanAllowance)) + kNodeAllowance * nodes_;
  }
  int64_t available_bytes(bool has_run) const {
    return options_.budget - other() - allowance(has_run);
  }

  // Tensors that are sent to disk are in memory until then.
  int64_t peak(const CachedPlan& cached) const {
    return std::max({other() + cached.plan.memory_bytes() + allowance(cached.has_run),
                     held() + kWarmAllowance, planning_peak_});
  }
  bool fits(const CachedPlan& cached) const {
    return options_.budget == 0 || peak(cached) <= options_.budget;
  }

 private:
  const plan::Options& options_;
  int64_t nodes_;
  int64_t correction_ = 0;  // Takes out what Plan::backing_bytes counts.
  int64_t resident_ = 0;
  int64_t idle_ = 0;
  int64_t planning_peak_ = 0;
};

// A plan that was made when memory was short is not kept once there is much more.
bool is_outgrown(const CachedPlan& cached, const ProcessMemory& process) {
  const plan::Totals& totals = cached.plan.totals;
  const int64_t gained = process.available_bytes(false) - cached.available_bytes;
  return cached.available_bytes != 0 && totals.extra_seconds > totals.seconds / 10 &&
         gained > std::max(cached.plan.arena_bytes / 2, 32 * kMiB);
}

std::shared_ptr<CachedPlan> new_plan(const graph::Graph& graph, const plan::Options& options,
                                     ProcessMemory& process) {
  const trace::Scope scope("plan", "plan");
  auto cached = std::make_shared<CachedPlan>();
  const auto make = [&](std::optional<int64_t> available_bytes) {
    const int64_t peak_before = resident_peak_bytes();
    cached->plan = {};
    cached->plan = plan::make_plan(graph, options, available_bytes);
    process.note_planning(peak_before);
  };
  if (options.budget == 0) {
    make(std::nullopt);
    process.measure();
    return cached;
  }
  // The plan itself takes memory, and some slack keeps it valid while the process grows a little.
  int64_t slack = kKiB * std::ssize(graph.nodes) + std::min(options.budget / 200, 4 * kMiB);
  for (int tries = 0; tries < 3; ++tries, slack += kMiB) {
    process.make_room_to_plan();
    cached->available_bytes = process.available_bytes(false) - slack;
    make(cached->available_bytes);
    process.make_room_to_plan();
    if (process.fits(*cached)) break;
    clear_plans();
    process.settle();
    if (process.fits(*cached) || cached->plan.memory_bytes() > cached->available_bytes) break;
  }
  return cached;
}

void check_disk(Prepared& prepared, std::span<const Binding> bindings) {
  const plan::Plan& plan = prepared.plan();
  std::map<const ScratchFolder*, int64_t> wanted;
  prepared.disk_bytes = plan.spill_bytes;
  for (const graph::BufferId id : plan.sent_to_disk) {
    prepared.disk_bytes += bindings[id].storage->bytes();
  }
  if (prepared.disk_bytes > 0) wanted[prepared.folder.get()] = prepared.disk_bytes;
  for (const Binding& binding : bindings) {
    const DiskBlock* block = binding.storage ? binding.storage->disk() : nullptr;
    if (block == nullptr || !block->folder()) continue;
    prepared.disk_bytes += block->bytes();
    if (!block->reserved()) wanted[block->folder().get()] += block->bytes();
  }
  for (const auto& [folder, bytes] : wanted) {
    const int64_t available = folder->free_bytes();
    if (bytes <= available) continue;
    fail(ErrorKind::OS, "too little disk space: this step needs {} more in {}, and {} is free",
         format_size_up(bytes), folder->path(), format_size(available));
  }
}

}  // namespace

void note_lasting_growth(int64_t bytes) { lasting_growth += std::max<int64_t>(bytes, 0); }

std::shared_ptr<Prepared> prepare(const graph::Graph& graph, std::span<const Binding> bindings,
                                  const plan::Options& options) {
  auto prepared = std::make_shared<Prepared>();
  prepared->options = options;
  if (!options.offload.empty()) prepared->folder = ScratchFolder::open(options.offload);
  prepared->buffers = graph.buffers;
  prepared->early_reads = graph.early_reads;
  prepared->origins.reserve(graph.nodes.size());
  for (const graph::Node& node : graph.nodes) prepared->origins.push_back(node.origin);

  const PlanKey key = key_of(graph, options);
  std::shared_ptr<CachedPlan>& cached = prepared->cached = find_plan(key);
  ProcessMemory process(graph, bindings, options);
  // Blocks that the allocator keeps would count against the plan, though the call can use them.
  const int64_t kept = memory::reserved() - memory::allocated() - memory::arena_gaps();
  if (cached && kept > 0 && !process.fits(*cached)) process.drop_kept_blocks();
  if (cached && !process.fits(*cached)) {
    process.settle();
  } else if (kept > kMiB && !(cached && cached->has_run)) {
    process.make_room_to_plan();
  }
  const bool is_new = !cached || !process.fits(*cached) || is_outgrown(*cached, process);
  if (is_new) cached = new_plan(graph, options, process);

  prepared->other_bytes = process.other();
  prepared->allowance = process.allowance(cached->has_run);
  prepared->peak_bytes = process.peak(*cached);
  if (!process.fits(*cached)) {
    const int64_t minimum = plan::round_up(prepared->peak_bytes + kMinimumMargin, kMiB);
    throw BudgetError(refusal(*prepared, minimum), minimum);
  }
  const int64_t arena = cached->plan.arena_bytes;
  if (const int64_t most = options.thresholds.arena_limit; most > 0 && arena > most) {
    throw BudgetError(fmt::format("the arena needs {} bytes, and is limited to {}", arena, most),
                      arena);
  }
  if (is_new) keep_plan(key, cached, options.budget);
  check_disk(*prepared, bindings);
  return prepared;
}

Identity Prepared::identity_of(plan::ValueId id) const {
  const plan::Value& value = plan().program.values[id];
  if (value.backing != plan::kNone)
    return buffers[plan().program.backings[value.backing].buffer].identity;
  Identity identity = value.identity;
  identity.source = origins[value.node].source;
  identity.module = origins[value.node].module;
  return identity;
}

Identity Prepared::scratch_identity(const plan::Op& op) const {
  const Origin& origin = origins[op.node];
  return {op.schema->interned, origin.source, origin.module, {}, Role::Scratch};
}

}  // namespace wherry::runtime
