#include "profiler/json.h"

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

namespace wherry::profiler {

std::string Json::take() { return std::exchange(text_, {}); }

void Json::put(int64_t value) {
  std::array<char, 24> digits{};
  text_.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

void Json::put(double value) {
  const std::string text = fmt::format("{}", value);
  if (!std::isfinite(value)) return put(Quoted{text});
  text_ += text;
}

void Json::put(Nanoseconds time) {
  put(time.count / 1000);
  // The leading 1 keeps the zeros, and becomes the point.
  put(1000 + time.count % 1000);
  text_[text_.size() - 4] = '.';
}

void Json::put(Quoted quoted) {
  text_ += '"';
  for (const char c : quoted.text) {
    if (c == '"' || c == '\\') text_ += '\\';
    if (static_cast<unsigned char>(c) < 0x20) {
      text_ += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      text_ += c;
    }
  }
  text_ += '"';
}

void Json::put(Name name) {
  if (name.id >= names_.size()) names_.resize(name.id + 1);
  std::string& known = names_[name.id];
  if (known.empty()) {
    const size_t start = text_.size();
    put(Quoted{to_string(name)});
    known = text_.substr(start);
  } else {
    text_ += known;
  }
}

void Json::put(const Dims& dims) {
  text_ += '[';
  for (int64_t i = 0; i < dims.size(); ++i) {
    if (i > 0) text_ += ',';
    put(dims[i]);
  }
  text_ += ']';
}

void Json::put(const Attr& attr) {
  std::visit(
      [&]<class T>(const T& value) {
        if constexpr (std::is_same_v<T, Scalar> || std::is_same_v<T, Random>) {
          put(Quoted{to_string(attr)});
        } else {
          put(value);
        }
      },
      attr);
}

}  // namespace wherry::profiler
