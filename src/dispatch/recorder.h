// Static mode: while a Recorder is current, the dispatcher writes ops down and computes nothing.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "core/random.h"
#include "core/tracking/journal.h"
#include "dispatch/call.h"
#include "dispatch/record.h"
#include "dispatch/shared_memory.h"
#include "dispatch/view_check.h"

namespace wherry::dispatch {

struct RecorderOptions {
  plan::Options plan;
  bool release_gradients = false;  // Those that an optimizer has consumed.
  bool check_views = false;
};

// Records this thread's ops from construction until prepare(). Unless run() succeeds, destruction
// puts back all that the recording changed.
class Recorder {
 public:
  static Recorder* current();

  // Within its scope, ops on this thread run eagerly.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    Recorder* paused_;
  };

  explicit Recorder(RecorderOptions options);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // For the dispatcher. record() returns the node's position.
  int64_t record(const Call& call, DType dtype, std::span<const Tensor> outputs,
                 const Origin& origin);
  void note_view(const Call& call, const Tensor& view, const Origin& origin);
  void note_accesses(const Call& call, std::span<const Tensor> targets, const Origin& origin);
  void relabel(const Storage& storage);
  // Whether the tensor's values depend on ops that have not run.
  bool defers(const Tensor& tensor);
  // If that does not fit the budget, it gives ones in place of the values, and the call is refused
  // at its end: only then is it known what the whole step needs.
  Tensor compute_early(const Tensor& tensor);
  // Throws that refusal, if there is one, for a call that cannot reach its end.
  void raise_refusal() const;

  // An optimizer has used this gradient.
  void consume(const Tensor& gradient);
  // Whether an earlier call has released it for that reason.
  static bool is_consumed(const Tensor& gradient);
  // The function returns this tensor, so it is kept whatever else is true of it.
  void keep(const Tensor& result);
  ViewCheck* view_check() { return view_check_ ? &*view_check_ : nullptr; }

  // Ends the recording, and plans it. What is alive now escapes.
  std::shared_ptr<runtime::Prepared> prepare();
  // Running again repeats the ops on the same storages, with whatever values they hold by then, and
  // with the default generator's next draws.
  void run();
  // After prepare(): whether running again does to tensors what another call would. It does not if
  // the call read a value, left new tensors behind, or used the disk.
  bool is_repeatable() const { return repeatable_; }
  // After prepare(): the ops' float arguments of this name become `factor` times the recorded ones.
  void scale_arguments(const std::string& name, double factor);

 private:
  Slot* find_slot(const Storage& storage);
  graph::Value value_of(const Tensor& tensor, bool is_new);
  Tensor stand_in(Tensor result, const Origin& origin);
  runtime::BudgetError refusal_so_far() const;
  bool leaves_nothing_behind() const;
  void draw_again();
  void stop();
  void abandon();

  RecorderOptions options_;
  Journal journal_;
  Record record_;
  std::unordered_map<uint64_t, graph::BufferId> slot_of_;  // By storage id.
  SharedMemoryWatch shared_;
  std::optional<ViewCheck> view_check_;
  std::vector<Name> early_reads_;
  std::optional<runtime::BudgetError> refusal_;  // Of the mid-step read that needs the most.
  Name refused_read_;
  int stand_ins_ = 0;
  Program program_;
  std::shared_ptr<runtime::Prepared> prepared_;
  std::map<std::string, std::vector<std::pair<double*, double>>> scaled_;  // With recorded values.
  Random first_draw_ = default_generator().state();
  uint64_t draws_ = 0;
  bool repeatable_ = true;
  bool recording_ = true;
  bool changed_tensors_ = false;
  bool finished_ = false;
};

}  // namespace wherry::dispatch
