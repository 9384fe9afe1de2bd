// A tensor: a layout over a storage. Copies of a Tensor are the same tensor.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "core/attr.h"
#include "core/layout.h"

namespace wherry {

class Storage;

namespace autograd {
struct State;
}

struct TensorImpl {
  std::shared_ptr<Storage> storage;
  Layout layout;
  uint64_t id = 0;                            // Later tensors have larger ones.
  std::shared_ptr<autograd::State> autograd;  // Null for a tensor that autograd has not met.
  void* wrapper = nullptr;                    // The front end's object, while it has one.
  bool untracked = false;                     // Writes skip the version counter, as with `.data`.
};

class Tensor {
 public:
  Tensor() = default;  // Absent.
  explicit Tensor(std::shared_ptr<TensorImpl> impl) : impl_(std::move(impl)) {}
  // Throws if the layout reaches past the storage.
  Tensor(std::shared_ptr<Storage> storage, const Layout& layout);
  // A number, as in `x * 2`.
  Tensor(Scalar number);
  template <class T>
    requires std::is_arithmetic_v<T>
  Tensor(T number) : Tensor(Scalar(number)) {}

  explicit operator bool() const { return impl_ != nullptr; }
  const Layout& layout() const;  // An absent tensor's is absent.
  const Dims& shape() const { return layout().shape; }
  const Dims& strides() const { return layout().strides; }
  DType dtype() const { return layout().dtype; }
  int64_t ndim() const { return layout().ndim(); }
  int64_t numel() const { return layout().numel(); }
  int64_t size(int64_t dim) const { return layout().size(dim); }

  const std::shared_ptr<TensorImpl>& impl() const { return impl_; }
  const std::shared_ptr<Storage>& storage() const { return impl_->storage; }
  // Another tensor over the same storage, with no history.
  Tensor with_layout(const Layout& layout) const { return {storage(), layout}; }
  Tensor bare() const { return with_layout(layout()); }

  // Whether nothing else can reach these bytes, and they fill their storage. A tensor that Python
  // holds never is: its object keeps a reference of its own.
  bool is_sole_owner() const;

 private:
  std::shared_ptr<TensorImpl> impl_;
};

// Zeros that take no memory until they are touched.
Tensor constant_tensor(const Layout& layout);
// A contiguous tensor that holds a copy of `data`, or is left for the caller to fill if it is null.
Tensor tensor_from_bytes(const Dims& shape, DType dtype, const void* data);

}  // namespace wherry
