// The exceptions that wherry throws. Each kind becomes the Python exception of the same name.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace wherry {

enum class ErrorKind : uint8_t { Runtime, Index, Value, Type, Memory, OS, NotImplemented };

class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message) : kind_(kind), message_(std::move(message)) {}
  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }
  // Lets a caller say where the error happened: the op's name before, the user's line after.
  void prepend(std::string_view text) { message_.insert(0, text); }
  void append(std::string_view text) { message_ += text; }

 private:
  ErrorKind kind_;
  std::string message_;
};

[[noreturn]] void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  throw_formatted(kind, format, fmt::make_format_args(args...));
}

// Checks hold in release builds too. Their arguments are evaluated even when they pass.
template <class... Args>
void require(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) fail<Args...>(ErrorKind::Runtime, format, args...);
}

template <class... Args>
void require_index(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) fail<Args...>(ErrorKind::Index, format, args...);
}

template <class... Args>
void require_value(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) fail<Args...>(ErrorKind::Value, format, args...);
}

inline int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size {} x {} overflows 64 bits", a, b);
  return product;
}

inline int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} overflows 64 bits", a, b);
  return sum;
}

// A base for the fmt formatters of types that have a to_string().
struct TextFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

}  // namespace wherry
