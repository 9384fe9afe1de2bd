// Large products on oneDNN, which is the way to Intel's AMX tiles. Elsewhere our own tiles are as
// quick or quicker, and generate no code: benchmarks/roofline.py compares the two.
#include <algorithm>
#include <string_view>

#include "kernels/gemm/choice.h"
#include "kernels/gemm/routes.h"
#include "kernels/gemm/tiles.h"
#include "kernels/support/onednn.h"
#include "kernels/support/parallel.h"
#include "kernels/support/scratch.h"

namespace wherry::kernels {
namespace {

// A smaller product does not repay looking up, let alone generating, its code.
constexpr int64_t kLeastWork = int64_t{1} << 24;
constexpr int64_t kLeastSide = 16;
// oneDNN takes factors of one dtype, so b is converted in slabs of about so many elements.
constexpr int64_t kSlabElements = int64_t{2} << 20;

bool has_amx() {
  constexpr auto kAmx = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_amx);
  static const bool kHas = has_pair_instruction() &&
                           (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kAmx) == kAmx;
  return kHas;
}

bool is_plain(const Plane& x, int64_t rows, int64_t columns) {
  return (x.column_step == 1 && x.row_step >= columns) ||
         (x.row_step == 1 && x.column_step >= rows);
}

bool suits_library(const Product& p) {
  if (p.b.is_quantized() || p.thin) return false;
  if (p.work() < kLeastWork || std::min({p.rows, p.columns, p.depth}) < kLeastSide) return false;
  const bool floats = p.a.dtype == DType::Float32 && p.b.dtype == DType::Float32;
  const bool pairs = p.a.dtype == DType::BFloat16;
  const bool wanted =
      choice() == Choice::OneDnn || (choice() == Choice::Best && pairs && has_amx());
  const bool stored = p.out.dtype == DType::Float32 || p.out.dtype == p.a.dtype;
  // An addend is copied into out first, which must not round it.
  const bool added = !p.addend || p.addend->dtype == p.out.dtype;
  return wanted && (floats || pairs) && stored && added && is_plain(p.a, p.rows, p.depth) &&
         is_plain(p.b, p.depth, p.columns);
}

dnnl::memory::desc desc_of(const Plane& x, int64_t rows, int64_t columns) {
  return {
      {rows, columns}, onednn::data_type(x.dtype), dnnl::memory::dims{x.row_step, x.column_step}};
}

// Some columns of the product, with b and the bias as oneDNN will read them.
class Slab {
 public:
  Slab(const Product& part, int threads, Scratch& scratch) : source_(part), read_(part) {
    if (part.b.dtype != part.a.dtype) {
      const bool by_rows = part.b.column_step == 1;
      read_.b = Plane{scratch.take<std::byte>(part.depth * part.columns * itemsize(part.a.dtype)),
                      part.a.dtype, by_rows ? part.columns : 1, by_rows ? 1 : part.depth};
    }
    if (part.bias) read_.bias = row_major(scratch.take<float>(part.columns), part.columns);
    a_ = desc_of(read_.a, part.rows, part.depth);
    b_ = desc_of(read_.b, part.depth, part.columns);
    out_ = desc_of(read_.out, part.rows, part.columns);
    if (part.bias) bias_ = desc_of(*read_.bias, 1, part.columns);
    primitive_ =
        onednn::primitive(key(), threads, [&](auto& attributes) { return describe(attributes); });
    memory_ = {scratch.take<std::byte>(primitive_->scratch_bytes()),
               static_cast<size_t>(primitive_->scratch_bytes())};
  }

  // Its other implementations are slow, or allocate buffers that no plan would know of.
  bool is_tuned() const {
    return std::string_view(primitive_->desc().impl_info_str()).starts_with("brg");
  }

  void run(const Context& ctx) const {
    const Product& p = source_;
    if (p.b.dtype != read_.b.dtype) {
      if (p.b.column_step == 1) {
        copy(ctx, p.b, read_.b, p.depth, p.columns);
      } else {
        copy(ctx, transposed(p.b), transposed(read_.b), p.columns, p.depth);
      }
    }
    if (p.bias) convert(*p.bias, *read_.bias, 1, p.columns);
    if (p.addend && p.addend->data != p.out.data) copy(ctx, *p.addend, p.out, p.rows, p.columns);
    primitive_->run({{DNNL_ARG_SRC, a_, p.a.data},
                     {DNNL_ARG_WEIGHTS, b_, read_.b.data},
                     {DNNL_ARG_BIAS, bias_, p.bias ? read_.bias->data : nullptr},
                     {DNNL_ARG_DST, out_, p.out.data}},
                    memory_);
  }

 private:
  static void copy(const Context& ctx, const Plane& x, const Plane& to, int64_t rows,
                   int64_t columns) {
    parallel_for(ctx, rows, grain_for(columns), [&](int64_t begin, int64_t end) {
      convert(from(x, begin, 0), from(to, begin, 0), end - begin, columns);
    });
  }

  onednn::Key key() const {
    onednn::Key key("matmul");
    key.add({read_.rows, read_.columns, read_.depth, read_.addend ? 1 : 0, read_.bias ? 1 : 0});
    for (const Plane& x : {read_.a, Plane(read_.b), read_.out}) {
      key.add({static_cast<int64_t>(x.dtype), x.row_step, x.column_step});
    }
    return key;
  }

  dnnl::primitive_desc_base describe(dnnl::primitive_attr& attributes) const {
    if (read_.addend) {
      dnnl::post_ops after;
      after.append_sum();
      attributes.set_post_ops(after);
    }
#if DNNL_VERSION_MAJOR >= 3
    return dnnl::matmul::primitive_desc(onednn::engine(), a_, b_, bias_, out_, attributes);
#else
    return dnnl::matmul::primitive_desc({a_, b_, bias_, out_}, attributes, onednn::engine());
#endif
  }

  Product source_;
  Product read_;
  dnnl::memory::desc a_, b_, bias_, out_;
  std::shared_ptr<onednn::Primitive> primitive_;
  std::span<std::byte> memory_;
};

int64_t slab_columns(const Product& product) {
  if (product.b.dtype == product.a.dtype) return product.columns;
  return std::max<int64_t>(kSlabElements / product.depth / kWidestPanel, 1) * kWidestPanel;
}

Product slab_at(const Product& product, int64_t column) {
  const int64_t columns = std::min(slab_columns(product), product.columns - column);
  return product.part(0, product.rows, column, columns);
}

}  // namespace

std::optional<int64_t> library_scratch(const Product& product, int threads) {
  if (!suits_library(product)) return std::nullopt;
  const int64_t width = slab_columns(product);
  int64_t bytes = 0;
  for (const int64_t column : {int64_t{0}, (product.columns - 1) / width * width}) {
    Scratch scratch;
    try {
      const Slab slab(slab_at(product, column), threads, scratch);
      if (!slab.is_tuned() && choice() != Choice::OneDnn) return std::nullopt;
    } catch (const Error&) {
      return std::nullopt;  // It has no implementation, as for bfloat16 under ONEDNN_MAX_CPU_ISA.
    }
    bytes = std::max(bytes, scratch.bytes());
  }
  return bytes;
}

void library_product(const Context& ctx, const Product& product) {
  for (int64_t column = 0; column < product.columns; column += slab_columns(product)) {
    Scratch scratch(ctx);
    Slab(slab_at(product, column), ctx.threads, scratch).run(ctx);
  }
}

}  // namespace wherry::kernels
