// Tensors from and to nested lists of numbers.
#include <nanobind/stl/optional.h>

#include <limits>
#include <vector>

#include "core/storage.h"
#include "dispatch/dispatch.h"
#include "python/exchange.h"

namespace wherry::python {
namespace {

// A tensor's values, contiguous and in memory.
class Values {
 public:
  explicit Values(const Tensor& tensor)
      : tensor_(dispatch::values_of(tensor)),
        pin_(*tensor_.storage(), tensor_.layout().extent(), Access::Read) {}

  const std::byte* data() const { return pin_.data(); }
  Scalar operator[](int64_t i) const {
    return with_type(tensor_.dtype(), [&]<class T>(std::type_identity<T>) -> Scalar {
      const T value = reinterpret_cast<const T*>(data())[i];
      if constexpr (std::is_class_v<T>) {
        return static_cast<float>(value);
      } else {
        return value;
      }
    });
  }

 private:
  Tensor tensor_;
  Pin pin_;
};

nb::object nested(const Values& values, const Dims& shape, int64_t dim, int64_t& next) {
  if (dim == shape.size()) return wrap(values[next++]);
  nb::list list;
  for (int64_t i = 0; i < shape[dim]; ++i) list.append(nested(values, shape, dim + 1, next));
  return list;
}

class Reader {
 public:
  explicit Reader(nb::handle data) { read(data, 0); }

  Tensor tensor(std::optional<DType> chosen) const {
    const DType dtype = chosen.value_or(widest_.value_or(DType::Float32));
    Tensor result = tensor_from_bytes(shape_, dtype, nullptr);
    const Pin pin(*result.storage(), result.layout().extent(), Access::Overwrite);
    with_type(dtype, [&]<class T>(std::type_identity<T>) {
      auto* out = reinterpret_cast<T*>(pin.data());
      for (const Scalar& value : values_) {
        if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>)
          check_fits<T>(value, dtype);
        *out++ = value.as<T>();
      }
    });
    return result;
  }

 private:
  template <class T>
  static void check_fits(const Scalar& value, DType dtype) {
    const auto real = value.as<double>();
    // As in PyTorch, a small negative number wraps around in uint8.
    const auto high = static_cast<double>(std::numeric_limits<T>::max());
    require(real >= -high - 1 && (real < high + 1 || (sizeof(T) == 8 && real <= high)),
            "tensor: the value {} cannot be converted to {} without overflow", real, dtype);
  }

  void add(Scalar value, DType dtype, int64_t depth) {
    if (!complete_ && depth == shape_.size()) complete_ = true;
    require_value(depth == shape_.size(), "tensor: expected a sequence at dim {}, got a number",
                  depth);
    values_.push_back(value);
    widest_ = widest_ ? promote_types(*widest_, dtype) : dtype;
  }

  void read(nb::handle item, int64_t depth) {
    if (const auto number = number_in(item)) {
      add(*number, is_floating(number->dtype()) ? DType::Float32 : number->dtype(), depth);
      return;
    }
    if (const Tensor* tensor = tensor_in(item)) {
      if (tensor->numel() == 1) {
        add(only_value(*tensor), tensor->dtype(), depth);
      } else {
        read(to_list(*tensor), depth);
      }
      return;
    }
    if (PySequence_Check(item.ptr()) == 0 || PyUnicode_Check(item.ptr())) {
      fail(ErrorKind::Type, "tensor: expected numbers, got {}", Py_TYPE(item.ptr())->tp_name);
    }
    const auto length = static_cast<int64_t>(nb::len(item));
    if (!complete_ && depth == shape_.size()) {
      require_value(depth < kMaxDims, "tensor: lists may be nested {} deep at most", kMaxDims);
      shape_.push_back(length);
      complete_ = length == 0;
    }
    require_value(depth < shape_.size(), "tensor: expected a number at dim {}, got a sequence",
                  depth);
    require_value(length == shape_[depth],
                  "tensor: expected sequence of length {} at dim {} (got {})", shape_[depth], depth,
                  length);
    for (int64_t i = 0; i < length; ++i) read(item[nb::int_(i)], depth + 1);
  }

  Dims shape_;
  bool complete_ = false;  // The first element has been reached, so the shape is known.
  std::vector<Scalar> values_;
  std::optional<DType> widest_;
};

Tensor from_data(nb::handle data, std::optional<DType> dtype) { return Reader(data).tensor(dtype); }

const Binder binder([](nb::module_& module) {
  module.def("from_data", from_data, nb::arg("data").none(), nb::arg("dtype") = nb::none());
});

}  // namespace

Scalar only_value(const Tensor& tensor) {
  require(tensor.numel() == 1, "a Tensor with {} elements cannot be converted to Scalar",
          tensor.numel());
  return Values(tensor)[0];
}

nb::object to_list(const Tensor& tensor) {
  int64_t next = 0;
  return nested(Values(tensor), tensor.shape(), 0, next);
}

nb::bytes to_bytes(const Tensor& tensor) {
  return nb::bytes(Values(tensor).data(), tensor.layout().nbytes());
}

}  // namespace wherry::python
