// What a recording has changed outside itself, so that abandoning it changes nothing.
#pragma once

#include <functional>
#include <vector>

#include "core/tensor.h"

namespace wherry {

class Journal {
 public:
  // The journal of the recording on this thread, or null.
  static Journal*& current();

  Journal();
  // Whether the tensor, storage or autograd node with this id is older than the recording.
  bool predates(uint64_t id) const { return id < first_id_; }
  uint64_t first_id() const { return first_id_; }

  // `undo` must not own tensors of the recording: that would make them escape.
  void remember(std::function<void()> undo) { undo_.push_back(std::move(undo)); }
  // Keeps a tensor that the recording replaced, such as an old gradient, for an undo to find.
  void hold(Tensor displaced) { held_.push_back(std::move(displaced)); }
  // The memory that let_go() would free.
  int64_t held_bytes() const;
  // Once the plan is accepted, the room is worth more than being able to restore those that
  // nothing else holds.
  void let_go();

  void roll_back();

 private:
  uint64_t first_id_;
  std::vector<std::function<void()>> undo_;
  std::vector<Tensor> held_;
};

}  // namespace wherry
