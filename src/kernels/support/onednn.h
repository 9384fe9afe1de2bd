// oneDNN 2.6 and 3.x under wherry's rules: scratch comes from the caller, and the cache of
// generated code is bounded.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <span>
#include <string_view>
#include <vector>

#include "core/kernel_context.h"

namespace wherry::kernels::onednn {

const dnnl::engine& engine();

// float32, bfloat16, float16, int32 or uint8.
dnnl::memory::data_type data_type(DType dtype);
dnnl::memory::dims dims(const Dims& values);
dnnl::memory::desc describe(const Layout& layout);

// All that a primitive's description depends on, besides the threads.
class Key {
 public:
  explicit Key(std::string_view kind);
  Key& add(int64_t value);
  Key& add(const Dims& values);
  Key& add(const Layout& layout);  // Presence, dtype, shape and strides.

  friend auto operator<=>(const Key&, const Key&) = default;

 private:
  std::vector<int64_t> values_;
};

struct Argument {
  int role;  // DNNL_ARG_SRC and the like.
  dnnl::memory::desc desc;
  void* data;
};

class Primitive {
 public:
  Primitive(dnnl::primitive_desc_base desc, int threads);

  // Answers queries, such as the layout that oneDNN chose for `format_tag::any`.
  const dnnl::primitive_desc_base& desc() const { return desc_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }  // A multiple of 64.
  // The code takes up to a MiB. A scratch query that generates it lets a budget count that.
  void generate();
  // Generates the code if need be. Arguments without data are left out.
  void run(std::initializer_list<Argument> arguments, std::span<std::byte> scratch);

 private:
  dnnl::primitive_desc_base desc_;
  dnnl::primitive code_;
  int threads_;
  int64_t scratch_bytes_;
};

// Makes a description with these attributes, which ask for a scratchpad from the caller.
using Describe = std::function<dnnl::primitive_desc_base(dnnl::primitive_attr& attributes)>;

inline constexpr int64_t kScratchLimit = int64_t{32} << 20;

// The cached primitive for this key and thread count. It uses fewer threads if its scratchpad would
// pass the limit. oneDNN's exceptions become wherry's.
std::shared_ptr<Primitive> primitive(Key key, int threads, const Describe& make,
                                     int64_t scratch_limit = kScratchLimit);

// A copy from one layout to another.
std::shared_ptr<Primitive> reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to,
                                   int threads);

}  // namespace wherry::kernels::onednn
