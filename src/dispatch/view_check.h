// Finds reads of a tensor after an overlapping write through another alias. Such programs run
// correctly; the report is for people, who may not have meant it.
#pragma once

#include <unordered_map>
#include <vector>

#include "core/tensor.h"
#include "core/tracking/identity.h"

namespace wherry::dispatch {

// Source lines. `view` is empty if the aliases were made before the recording.
struct Hazard {
  Name view;
  Name write;
  Name read;

  friend bool operator==(const Hazard&, const Hazard&) = default;
};

// The finder tells apart the calls in the user's program, even those on one line.
void set_call_finder(const void* (*finder)());

class ViewCheck {
 public:
  // Comes before an op's accesses, and again once its outputs exist.
  void mark();
  void view(const Tensor& parent, const Tensor& made, bool is_detach, Name source);
  // Accesses through `view` count as accesses to `tensor`, as in item assignment.
  void stands_for(const Tensor& view, const Tensor& tensor);
  void read(const Tensor& tensor, Name source);
  void write(const Tensor& tensor, Name source);

  const std::vector<Hazard>& hazards() const { return hazards_; }

 private:
  struct Alias {
    uint64_t parent;
    Name source;
    bool is_detach;
  };
  struct Write {
    uint64_t through;
    uint64_t time;  // Tensors with smaller ids existed before it.
    Layout layout;
    Name source;
  };

  uint64_t identity_of(const Tensor& tensor) const;
  std::vector<uint64_t> lineage(uint64_t tensor) const;
  Name separating_view(uint64_t reader, uint64_t writer) const;

  std::unordered_map<uint64_t, Alias> aliases_;
  std::unordered_map<uint64_t, uint64_t> stand_ins_;
  std::unordered_map<uint64_t, std::vector<Write>> writes_;  // By storage.
  std::vector<Hazard> hazards_;
  const void* call_ = nullptr;
  uint64_t mark_time_ = 0;
  uint64_t call_time_ = 0;  // Of the last mark before the user's current call.
};

}  // namespace wherry::dispatch
