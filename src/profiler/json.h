// Appends JSON text. Written for the trace's few shapes of value, at millions a second.
#pragma once

#include <string>
#include <vector>

#include "core/attr.h"
#include "core/tracking/identity.h"

namespace wherry::profiler {

struct Quoted {
  std::string_view text;
};

// Written as microseconds, the unit of Chrome traces.
struct Nanoseconds {
  int64_t count;
};

// A literal is written as it is, and anything else as a JSON value.
class Json {
 public:
  template <class... Parts>
  void add(const Parts&... parts) {
    (put(parts), ...);
  }
  size_t size() const { return text_.size(); }
  std::string take();

 private:
  template <size_t N>
  void put(const char (&literal)[N]) {
    text_.append(literal, N - 1);
  }
  void put(bool value) { text_ += value ? "true" : "false"; }
  void put(int64_t value);
  void put(uint64_t value) { put(static_cast<int64_t>(value)); }
  void put(double value);
  void put(Nanoseconds time);
  void put(Quoted quoted);
  void put(Name name);
  void put(DType dtype) { put(Quoted{to_string(dtype)}); }
  void put(const Dims& dims);
  void put(const Attr& attr);

  std::string text_;
  std::vector<std::string> names_;  // Quoted, by id.
};

}  // namespace wherry::profiler
