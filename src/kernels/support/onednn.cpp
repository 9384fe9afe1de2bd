#include "kernels/support/onednn.h"

#include <omp.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <unordered_map>
#include <utility>

namespace wherry::kernels::onednn {
namespace {

// Enough for the forward and backward convolutions of a ResNet-50, with their reorders.
constexpr size_t kCachedPrimitives = 256;

// oneDNN reads OpenMP's thread count, both when it describes a primitive and when it runs one.
class ThreadCount {
 public:
  explicit ThreadCount(int threads) : previous_(omp_get_max_threads()) {
    omp_set_num_threads(threads);
  }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { omp_set_num_threads(previous_); }

 private:
  int previous_;
};

[[noreturn]] void rethrow(const dnnl::error& error) {
  const bool no_memory = error.status == dnnl_out_of_memory;
  fail(no_memory ? ErrorKind::Memory : ErrorKind::Runtime, "oneDNN: {}", error.what());
}

std::shared_ptr<Primitive> describe_within(int threads, const Describe& make, int64_t limit) {
  for (;; threads /= 2) {
    const ThreadCount count(threads);
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    auto made = std::make_shared<Primitive>(make(attributes), threads);
    if (threads == 1 || made->scratch_bytes() <= limit) return made;
  }
}

struct Cache {
  struct Entry {
    std::shared_ptr<Primitive> primitive;
    uint64_t last_use;
  };
  std::mutex mutex;
  std::map<Key, Entry> entries;
  uint64_t clock = 0;
};

// Never destroyed, since oneDNN's own statics may go first at exit.
Cache& cache() {
  static auto* const instance = new Cache;
  return *instance;
}

}  // namespace

const dnnl::engine& engine() {
  static const auto* const instance = [] {
    // Its cache would keep up to 1,024 primitives alive after ours has dropped them.
    dnnl::set_primitive_cache_capacity(0);
    return new dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return *instance;
}

dnnl::memory::data_type data_type(DType dtype) {
  using Type = dnnl::memory::data_type;
  switch (dtype) {
    case DType::Float32:
      return Type::f32;
    case DType::BFloat16:
      return Type::bf16;
    case DType::Float16:
      return Type::f16;
    case DType::Int32:
      return Type::s32;
    case DType::UInt8:
      return Type::u8;
    default:
      fail(ErrorKind::NotImplemented, "oneDNN has no {}", dtype);
  }
}

dnnl::memory::dims dims(const Dims& values) { return {values.begin(), values.end()}; }

dnnl::memory::desc describe(const Layout& layout) {
  return {dims(layout.shape), data_type(layout.dtype), dims(layout.strides)};
}

Key::Key(std::string_view kind) {
  add(static_cast<int64_t>(kind.size()));
  for (const char letter : kind) add(letter);
}

Key& Key::add(int64_t value) {
  values_.push_back(value);
  return *this;
}

Key& Key::add(const Dims& values) {
  add(values.size());
  for (const int64_t value : values) add(value);
  return *this;
}

Key& Key::add(const Layout& layout) {
  if (!layout) return add(-1);
  return add(static_cast<int64_t>(layout.dtype)).add(layout.shape).add(layout.strides);
}

Primitive::Primitive(dnnl::primitive_desc_base desc, int threads)
    : desc_(std::move(desc)),
      threads_(threads),
      scratch_bytes_((static_cast<int64_t>(desc_.scratchpad_desc().get_size()) + 63) / 64 * 64) {}

void Primitive::generate() {
  const std::scoped_lock lock(cache().mutex);
  if (code_) return;
  const ThreadCount count(threads_);
  try {
    code_ = dnnl::primitive(desc_.get());
  } catch (const dnnl::error& error) {
    rethrow(error);
  }
}

void Primitive::run(std::initializer_list<Argument> arguments, std::span<std::byte> scratch) {
  require(std::cmp_greater_equal(scratch.size(), scratch_bytes_),
          "oneDNN needs {} bytes of scratch, and got {}", scratch_bytes_, scratch.size());
  generate();
  const ThreadCount count(threads_);
  try {
    std::unordered_map<int, dnnl::memory> memories;
    for (const Argument& argument : arguments) {
      if (argument.data == nullptr) continue;
      memories.emplace(argument.role, dnnl::memory(argument.desc, engine(), argument.data));
    }
    if (scratch_bytes_ > 0) {
      memories.emplace(DNNL_ARG_SCRATCHPAD,
                       dnnl::memory(desc_.scratchpad_desc(), engine(), scratch.data()));
    }
    dnnl::stream stream(engine());
    code_.execute(stream, memories);
    stream.wait();
  } catch (const dnnl::error& error) {
    rethrow(error);
  }
}

std::shared_ptr<Primitive> primitive(Key key, int threads, const Describe& make,
                                     int64_t scratch_limit) {
  key.add(threads).add(scratch_limit);
  auto& [mutex, entries, clock] = cache();
  {
    const std::scoped_lock lock(mutex);
    if (const auto found = entries.find(key); found != entries.end()) {
      found->second.last_use = ++clock;
      return found->second.primitive;
    }
  }
  std::shared_ptr<Primitive> made;
  try {
    made = describe_within(threads, make, scratch_limit);
  } catch (const dnnl::error& error) {
    rethrow(error);
  }
  const std::scoped_lock lock(mutex);
  if (entries.size() >= kCachedPrimitives) {
    entries.erase(std::min_element(entries.begin(), entries.end(), [](auto& a, auto& b) {
      return a.second.last_use < b.second.last_use;
    }));
  }
  entries.emplace(std::move(key), Cache::Entry{made, ++clock});
  return made;
}

std::shared_ptr<Primitive> reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to,
                                   int threads) {
  Key key("reorder");
  for (const dnnl::memory::desc* desc : {&from, &to}) {
#if DNNL_VERSION_MAJOR >= 3
    const dnnl::memory::dims strides = desc->get_strides();
    key.add(static_cast<int64_t>(desc->get_data_type())).add(desc->get_submemory_offset());
    for (const auto& values : {desc->get_dims(), desc->get_padded_dims(), strides,
                               desc->get_inner_blks(), desc->get_inner_idxs()}) {
      key.add(static_cast<int64_t>(values.size()));
      for (const int64_t value : values) key.add(value);
    }
#else
    const dnnl_memory_desc_t& data = desc->data;
    const dnnl_blocking_desc_t& blocks = data.format_desc.blocking;
    key.add(data.data_type).add(data.offset0).add(data.ndims).add(blocks.inner_nblks);
    for (int i = 0; i < data.ndims; ++i) {
      key.add(data.dims[i]).add(data.padded_dims[i]).add(blocks.strides[i]);
    }
    for (int i = 0; i < blocks.inner_nblks; ++i) {
      key.add(blocks.inner_blks[i]).add(blocks.inner_idxs[i]);
    }
#endif
  }
  return primitive(std::move(key), threads, [&](dnnl::primitive_attr& attributes) {
    return dnnl::reorder::primitive_desc(engine(), from, engine(), to, attributes);
  });
}

}  // namespace wherry::kernels::onednn
