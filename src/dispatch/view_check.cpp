#include "dispatch/view_check.h"

#include "core/overlap.h"
#include "core/storage.h"
#include "core/tracking/trace.h"

namespace wherry::dispatch {
namespace {

const void* (*call_finder)() = nullptr;

}  // namespace

void set_call_finder(const void* (*finder)()) { call_finder = finder; }

void ViewCheck::mark() {
  const void* call = call_finder == nullptr ? nullptr : call_finder();
  if (std::exchange(call_, call) != call) call_time_ = mark_time_;
  mark_time_ = trace::next_id();
}

void ViewCheck::view(const Tensor& parent, const Tensor& made, bool is_detach, Name source) {
  aliases_[made.impl()->id] = {parent.impl()->id, source, is_detach};
}

void ViewCheck::stands_for(const Tensor& view, const Tensor& tensor) {
  stand_ins_[view.impl()->id] = identity_of(tensor);
}

uint64_t ViewCheck::identity_of(const Tensor& tensor) const {
  const auto found = stand_ins_.find(tensor.impl()->id);
  if (found != stand_ins_.end()) return found->second;
  // Whoever writes to `p.data` means p itself.
  const auto alias = aliases_.find(tensor.impl()->id);
  const bool is_data =
      tensor.impl()->untracked && alias != aliases_.end() && alias->second.is_detach;
  return is_data ? alias->second.parent : tensor.impl()->id;
}

// The tensor, the one that it is a view of, and so on.
std::vector<uint64_t> ViewCheck::lineage(uint64_t tensor) const {
  std::vector<uint64_t> line{tensor};
  for (auto at = aliases_.find(tensor); at != aliases_.end(); at = aliases_.find(line.back())) {
    line.push_back(at->second.parent);
  }
  return line;
}

// The line to blame: a view on the reader's side, else on the writer's, else one that they have in
// common, else a detach().
Name ViewCheck::separating_view(uint64_t reader, uint64_t writer) const {
  const std::vector<uint64_t> readers = lineage(reader);
  const std::vector<uint64_t> writers = lineage(writer);
  const auto [own, other] =
      std::mismatch(readers.rbegin(), readers.rend(), writers.rbegin(), writers.rend());
  std::vector<uint64_t> candidates(readers.begin(), own.base());
  candidates.insert(candidates.end(), writers.begin(), other.base());
  candidates.insert(candidates.end(), own.base(), readers.end());
  for (const bool is_detach : {false, true}) {
    for (const uint64_t id : candidates) {
      const auto alias = aliases_.find(id);
      if (alias != aliases_.end() && alias->second.is_detach == is_detach) {
        return alias->second.source;
      }
    }
  }
  return {};
}

void ViewCheck::read(const Tensor& tensor, Name source) {
  const auto found = writes_.find(tensor.storage()->id());
  if (found == writes_.end()) return;
  const std::vector<uint64_t> line = lineage(identity_of(tensor));
  for (const Write& write : found->second) {
    // A view taken after the write is only a way to read the tensor that it was taken from.
    const auto reader =
        std::find_if(line.begin(), line.end(), [&](uint64_t id) { return id < write.time; });
    if (reader == line.end() || *reader == write.through) continue;
    if (!share_bytes(write.layout, tensor.layout())) continue;
    const Hazard hazard{separating_view(*reader, write.through), write.source, source};
    if (std::find(hazards_.begin(), hazards_.end(), hazard) == hazards_.end()) {
      hazards_.push_back(hazard);
    }
  }
}

void ViewCheck::write(const Tensor& tensor, Name source) {
  const Storage& storage = *tensor.storage();
  // A library function that fills a tensor of its own through views is no business of the user's.
  if (storage.identity().source == source && storage.id() > call_time_) return;
  const Layout& layout = tensor.layout();
  const bool whole = layout.nbytes() == storage.bytes() && layout.is_dense();
  std::vector<Write>& writes = writes_[storage.id()];
  std::erase_if(writes,
                [&](const Write& old) { return whole || same_elements(old.layout, layout); });
  writes.push_back({identity_of(tensor), trace::next_id(), layout, source});
}

}  // namespace wherry::dispatch
