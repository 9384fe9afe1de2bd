// A tensor's data, kept for backward.
#pragma once

#include <functional>

#include "autograd/node.h"

namespace wherry::autograd {

// Takes a tensor that is about to be saved, and returns a function that gives it back.
using Packer = std::function<std::function<Tensor()>(const Tensor&)>;
// The innermost one on this thread is used.
void push_packer(Packer packer);
void pop_packer();

// It holds no history, since an output's would be a cycle: the node supplies that when it unpacks.
class Saved {
 public:
  Saved() = default;
  Saved(const Tensor& tensor, Name op);

  explicit operator bool() const { return storage_ != nullptr || unpack_ != nullptr; }
  // Throws if the data has been overwritten. `what` names the tensor in that message.
  Tensor get(const Layout& layout, const Edge& edge, const Node& node, std::string_view what,
             bool is_last_use);

 private:
  // Shared by all that save one storage. When the last has gone, the storage is no longer "saved".
  std::shared_ptr<const void> claim_;
  std::shared_ptr<Storage> storage_;
  std::function<Tensor()> unpack_;
  uint64_t version_ = 0;
  bool checked_ = true;
};

}  // namespace wherry::autograd
