#include "core/attr.h"

namespace wherry {

std::string to_string(const Attr& attr) {
  return std::visit(
      []<class T>(const T& value) -> std::string {
        if constexpr (std::is_same_v<T, Scalar>) {
          return is_floating(value.dtype()) ? fmt::format("{}", value.template as<double>())
                                            : fmt::format("{}", value.template as<int64_t>());
        } else if constexpr (std::is_same_v<T, Random>) {
          return fmt::format("{}:{}", value.seed, value.offset);
        } else {
          return fmt::format("{}", value);
        }
      },
      attr);
}

}  // namespace wherry
