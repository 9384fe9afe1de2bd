#include "core/tensor.h"

#include <cstring>

#include "core/storage.h"
#include "core/tracking/trace.h"

namespace wherry {
namespace {

Tensor new_constant(const Layout& layout, Name op, Role role) {
  const Origin origin = current_origin();
  const Identity identity{.op = op,
                          .source = origin.source,
                          .module = origin.module,
                          .role = origin.phase == Phase::Backward ? Role::Gradient : role};
  return {std::make_shared<Storage>(layout, StorageState::Constant, identity), layout};
}

}  // namespace

Tensor::Tensor(std::shared_ptr<Storage> storage, const Layout& layout)
    : impl_(std::make_shared<TensorImpl>()) {
  const ByteRange extent = layout.extent();
  require(extent.size() == 0 || extent.end <= storage->bytes(),
          "shape {} with strides {} and offset {} reaches past a storage of {} bytes", layout.shape,
          layout.strides, layout.offset, storage->bytes());
  impl_->storage = std::move(storage);
  impl_->layout = layout;
  impl_->id = trace::next_id();
}

Tensor::Tensor(Scalar number) {
  with_type(number.dtype(), [&]<class T>(std::type_identity<T>) {
    const T value = number.as<T>();
    impl_ = tensor_from_bytes({}, number.dtype(), &value).impl_;
  });
  impl_->layout.is_number = true;
}

const Layout& Tensor::layout() const {
  static const Layout kAbsent;
  return impl_ ? impl_->layout : kAbsent;
}

bool Tensor::is_sole_owner() const {
  return impl_.use_count() == 1 && storage().use_count() == 1 && !storage()->is_shared() &&
         layout().nbytes() == storage()->bytes() && layout().is_dense();
}

Tensor constant_tensor(const Layout& layout) {
  static const Name op = intern("zeros");
  return new_constant(layout, op, Role::Activation);
}

Tensor tensor_from_bytes(const Dims& shape, DType dtype, const void* data) {
  static const Name op = intern("tensor");
  Tensor tensor = new_constant(contiguous_layout(shape, dtype), op, Role::Input);
  const ByteRange all = tensor.layout().extent();
  const Pin pin(*tensor.storage(), all, Access::Overwrite);
  if (data != nullptr && all.size() > 0) std::memcpy(pin.data(), data, all.size());
  return tensor;
}

}  // namespace wherry
