#include "profiler/profiler.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <limits>

#include "core/storage.h"
#include "core/system/process.h"
#include "profiler/records.h"

namespace wherry::profiler {
namespace {

constexpr std::string_view kAnnotation = "user_annotation";
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
// The footprint is first measured after this long, and then takes one part in 200 of the time.
constexpr int64_t kFirstFootprintAfter = 20'000'000;
constexpr int64_t kFootprintRest = 200;
// What running a recorded op adds to the logs: its kernel, a recomputation, and their buffers.
constexpr int64_t kBytesPerDeferredOp = 512;

int64_t thread_id() {
  thread_local const int64_t id = syscall(SYS_gettid);  // glibc 2.28 has no gettid.
  return id;
}

std::string thread_name() {
  std::array<char, 32> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

// Cuts between characters, not inside one.
std::string_view shortened(std::string_view name) {
  size_t size = std::min(name.size(), kMaxNameBytes);
  while (size > 0 && size < name.size() && (name[size] & 0xc0) == 0x80) --size;
  return name.substr(0, size);
}

// What does not change during a recording. Threads share it, and may outlast the recording.
struct Shared {
  explicit Shared(const Options& given) : options(given), pool(given.buffer_bytes) {}
  Options options;
  Pool pool;
  int64_t zero = trace::now();
  std::atomic<int64_t> footprint_due{kNever};
  std::atomic<bool> step_is_empty{true};
};

// Only stop() competes with a thread for its lock.
struct ThreadLog {
  std::mutex mutex;
  std::shared_ptr<Shared> shared;  // Null once the recording has ended.
  ThreadEvents events;
};

struct Recording {
  std::shared_ptr<Shared> shared;
  std::vector<std::shared_ptr<ThreadLog>> threads;
  Ledger ledger;
  Result result;
  int64_t first_step = 0;
  int64_t step = 0;
  int64_t step_begin = 0;
  int64_t rested_at = 0;

  // Memory events have one log, as their order across threads matters.
  void log(Kind kind, int64_t time, const trace::Region& region) {
    result.memory.append(shared->pool,
                         [&](Packer& out) { pack(out, kind, time, thread_id(), region); });
  }
  int64_t time() const { return trace::now() - shared->zero; }
};

class Collector final : public trace::Sink {
 public:
  void start(const Options& options, int64_t first_step) {
    const std::scoped_lock lock(mutex_);
    require(!recording_, "a profiler is running already: stop it before starting another");
    Recording& it = recording_.emplace();
    it.result.wall_time =
        std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
    it.shared = std::make_shared<Shared>(options);
    it.first_step = it.step = first_step;
    it.rested_at = it.shared->zero + kFirstFootprintAfter;
    want_origins(true);
    trace::attached = this;
    if (options.profile_memory) {
      Storage::for_each_resident([&](const Storage& storage) {
        const trace::Region region = trace::region_of(storage);
        it.ledger.add(region, 0);
        it.log(Kind::Resident, 0, region);
      });
      it.ledger.note_totals(0);
    }
    it.step_begin = trace::now();
  }

  void end_step(bool is_last) {
    std::unique_lock lock(mutex_);
    require(recording_.has_value(), "no profiler is running");
    Recording& it = *recording_;
    const int64_t end = trace::now();
    const int64_t begin = std::exchange(it.step_begin, end);
    const int64_t number = it.step++;
    const std::shared_ptr<Shared> shared = it.shared;
    if (is_last && shared->step_is_empty && number != it.first_step) return;
    it.result.is_empty = shared->step_is_empty && number == it.first_step;
    if (!is_last) it.ledger.end_step();
    lock.unlock();
    add_span({fmt::format("ProfilerStep#{}", number), kAnnotation, {}, begin, end});
    shared->step_is_empty = true;
  }

  Result stop() {
    end_step(true);
    const std::scoped_lock lock(mutex_);
    require(recording_.has_value(), "no profiler is running");
    trace::attached = nullptr;
    want_origins(false);
    Recording it = *std::exchange(recording_, std::nullopt);
    Result& result = it.result;
    for (const auto& thread : it.threads) {
      const std::scoped_lock thread_lock(thread->mutex);
      thread->shared = nullptr;
      result.threads.push_back(std::move(thread->events));
    }
    const Pool& pool = it.shared->pool;
    result.options = it.shared->options;
    result.process = getpid();
    result.duration = it.time();
    result.complete_until = pool.is_full() ? pool.full_since() - it.shared->zero : result.duration;
    result.dropped = pool.dropped();
    result.resident_peak = resident_peak_bytes();
    if (result.options.profile_memory) {
      if (it.ledger.wants_footprint()) it.ledger.set_footprint(measure_footprint());
      result.reserved_peak = it.ledger.reserved_peak();
      result.peak = it.ledger.peak();
      result.growth = it.ledger.growth();
    }
    return std::move(result);
  }

  void add_span(SpanRecord span) {
    on_thread([&](Shared& shared, Log& log) {
      if (span.end < shared.zero) return;
      span.name = shortened(span.name);
      span.begin = std::max<int64_t>(span.begin - shared.zero, 0);
      span.end -= shared.zero;
      log.append(shared.pool, [&](Packer& out) { pack(out, span); });
    });
  }

  void op(const trace::OpEvent& event) override {
    bool footprint_is_due = false;
    on_thread([&](Shared& shared, Log& log) {
      if (event.begin < shared.zero) return;
      log.append(shared.pool,
                 [&](Packer& out) { pack(out, event, shared.zero, shared.options.record_shapes); });
      if (event.node >= 0 && event.started == event.end) shared.pool.promise(kBytesPerDeferredOp);
      footprint_is_due = event.end >= shared.footprint_due.load(std::memory_order_relaxed);
    });
    if (footprint_is_due) take_footprint();
  }

  void span(Name name, Name category, int64_t begin, int64_t end) override {
    add_span({to_string(name), to_string(category), {}, begin, end});
  }

  void allocated(const trace::Region& region) override {
    on_memory([&](Recording& it) {
      const int64_t time = it.time();
      it.ledger.add(region, time);
      it.log(Kind::Allocated, time, region);
      if (it.ledger.wants_footprint()) {
        it.shared->footprint_due.store(it.rested_at, std::memory_order_relaxed);
      }
    });
  }

  void freed(uint64_t id) override {
    on_memory([&](Recording& it) {
      if (const auto region = it.ledger.remove(id)) it.log(Kind::Freed, it.time(), *region);
    });
  }

  void renamed(uint64_t id, const Identity& identity) override {
    on_memory([&](Recording& it) {
      const trace::Region* region = it.ledger.rename(id, identity);
      if (region != nullptr) it.log(Kind::Renamed, it.time(), *region);
    });
  }

  void arena(int64_t bytes, int64_t budget) override {
    const std::scoped_lock lock(mutex_);
    if (!recording_) return;
    Result& result = recording_->result;
    result.arena_bytes = std::max(result.arena_bytes, bytes);
    if (budget > 0) result.budget = budget;
    if (bytes > 0 || budget > 0) recording_->shared->pool.forget_promises();
  }

 private:
  template <class Body>
  void on_thread(const Body& body) {
    thread_local std::shared_ptr<ThreadLog> mine;
    for (; mine || (mine = join()); mine = nullptr) {
      const std::scoped_lock lock(mine->mutex);
      if (!mine->shared) continue;
      mine->shared->step_is_empty.store(false, std::memory_order_relaxed);
      return body(*mine->shared, mine->events.log);
    }
  }

  std::shared_ptr<ThreadLog> join() {
    const std::scoped_lock lock(mutex_);
    if (!recording_) return nullptr;
    if (recording_->shared->pool.is_full()) {
      recording_->shared->pool.count_drop();
      return nullptr;
    }
    auto log = std::make_shared<ThreadLog>();
    log->shared = recording_->shared;
    log->events = {.id = thread_id(), .name = thread_name()};
    return recording_->threads.emplace_back(std::move(log));
  }

  template <class Body>
  void on_memory(const Body& body) {
    const std::scoped_lock lock(mutex_);
    if (recording_ && recording_->shared->options.profile_memory) body(*recording_);
  }

  // Between ops, so that it adds to no op's time.
  void take_footprint() {
    const int64_t begin = trace::now();
    on_memory([&](Recording& it) {
      it.ledger.set_footprint(measure_footprint());
      it.rested_at = begin + kFootprintRest * (trace::now() - begin);
      it.shared->footprint_due = kNever;
    });
    add_span({"measure the process", "profiler", {}, begin, trace::now()});
  }

  std::mutex mutex_;
  std::optional<Recording> recording_;
};

// Never destroyed: a thread may be inside a call when the recording or the process ends.
Collector& collector() {
  static auto* sink = new Collector;
  return *sink;
}

}  // namespace

void start(const Options& options, int64_t first_step) { collector().start(options, first_step); }
void step() { collector().end_step(false); }
Result stop() { return collector().stop(); }

void annotate(std::string_view name, std::string_view type, int64_t begin, int64_t end) {
  if (trace::sink() != nullptr) collector().add_span({name, kAnnotation, type, begin, end});
}

}  // namespace wherry::profiler
