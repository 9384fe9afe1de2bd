#include "autograd/saved.h"

#include "autograd/autograd.h"
#include "autograd/state.h"
#include "core/storage.h"
#include "dispatch/dispatch.h"

namespace wherry::autograd {
namespace {

thread_local std::vector<Packer> packers;

std::string place_of(const Node& node) {
  const Name source = node.origin().source;
  return source ? fmt::format(" (called at {})", to_string(source)) : "";
}

}  // namespace

void push_packer(Packer packer) { packers.push_back(std::move(packer)); }

void pop_packer() {
  require(!packers.empty(), "no saved-tensor hooks are in force on this thread");
  packers.pop_back();
}

Saved::Saved(const Tensor& tensor, Name op) {
  if (!packers.empty() && !tensor.layout().is_number) {
    const NoGrad no_grad;
    unpack_ = Packer(packers.back())(tensor);
    return;
  }
  storage_ = tensor.storage();
  version_ = storage_->version();
  checked_ = !tensor.impl()->untracked;
  Identity identity = storage_->identity();
  if (identity.role == Role::Activation) {
    identity.role = Role::Saved;
    identity.saved_for = op;
    dispatch::label(tensor, identity);
  }
}

Tensor Saved::get(const Layout& layout, const Edge& edge, const Node& node, std::string_view what,
                  bool is_last_use) {
  if (!*this) return {};
  Tensor tensor;
  if (unpack_) {
    tensor = unpack_().bare();
    require(tensor.shape() == layout.shape && tensor.dtype() == layout.dtype,
            "the backward of {} saved {}, and the unpack hook gave back {}", to_string(node.name()),
            layout, tensor.layout());
  } else if (checked_ && storage_->version() != version_) {
    fail(ErrorKind::Runtime,
         "one of the variables needed for gradient computation has been modified by an inplace "
         "operation: the backward of {}{} reads {}, {}, which {}_ has overwritten. Write to a "
         "clone(), or use the op that is not in place",
         to_string(node.name()), place_of(node), what, layout, to_string(storage_->last_writer()));
  } else {
    tensor = Tensor(storage_, layout);
  }
  if (is_last_use) *this = {};
  if (edge && grad_enabled()) set_history(tensor, edge);
  return tensor;
}

}  // namespace wherry::autograd
