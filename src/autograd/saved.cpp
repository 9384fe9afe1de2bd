#include "autograd/saved.h"

#include <mutex>
#include <unordered_map>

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

class Claim {
 public:
  static std::shared_ptr<const Claim> on(const std::shared_ptr<Storage>& storage) {
    const std::scoped_lock lock(table().mutex);
    std::weak_ptr<const Claim>& known = table().claims[storage->id()];
    std::shared_ptr<const Claim> claim = known.lock();
    if (!claim) known = claim = std::make_shared<const Claim>(storage);
    return claim;
  }

  explicit Claim(const std::shared_ptr<Storage>& storage) : storage_(storage), id_(storage->id()) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    {
      const std::scoped_lock lock(table().mutex);
      const auto known = table().claims.find(id_);
      // Another thread may have made a new claim meanwhile.
      if (known == table().claims.end() || !known->second.expired()) return;
      table().claims.erase(known);
    }
    const std::shared_ptr<Storage> storage = storage_.lock();
    if (storage && storage->identity().role == Role::Saved) storage->set_role(Role::Activation);
  }

 private:
  struct Table {
    std::mutex mutex;
    std::unordered_map<uint64_t, std::weak_ptr<const Claim>> claims;
  };
  static Table& table() {
    static auto* table = new Table;  // Never destroyed, since a tape may outlive any static.
    return *table;
  }

  std::weak_ptr<Storage> storage_;
  uint64_t id_;
};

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
  if (identity.role == Role::Saved) claim_ = Claim::on(storage_);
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
  if (is_last_use) {
    // The claim stays until the node lets go, since its backward is about to read the tensor.
    storage_ = nullptr;
    unpack_ = nullptr;
  }
  if (edge && grad_enabled()) set_history(tensor, edge);
  return tensor;
}

}  // namespace wherry::autograd
