// The ops of matmul.yaml, as Products.
#include "generated/kernels/matmul.h"

#include <algorithm>
#include <utility>

#include "kernels/gemm/gemm.h"
#include "kernels/gemm/integer.h"
#include "kernels/support/claim.h"
#include "kernels/support/scratch.h"
#include "schema/rules/row.h"

namespace wherry::kernels {
namespace {

// All dimensions but the last as rows. They must be evenly spaced.
Plane rows_of(const View& x) { return {x.data, x.dtype, *rules::row_stride(x), x.strides[-1]}; }

int64_t row_count(const View& x) { return x.shape.without(-1).product(); }

// `weight` has a row for each output.
Product linear_product(const Context& ctx, const View& x, const Factor& weight, const View& bias,
                       const View& addend, const View& out) {
  Product product{row_count(x), out.shape[-1],      x.shape[-1],
                  rows_of(x),   transposed(weight), rows_of(out)};
  if (addend) product.addend = rows_of(addend);
  if (bias) product.bias = plane_of(bias);
  product.precision = ctx.precision;
  return product;
}

Factor weight_of(const View& weight, int64_t type, bool is_transposed) {
  if (type == 0) return plane_of(weight);
  const Factor rows = quantized_rows(weight, type);
  return is_transposed ? transposed(rows) : rows;
}

Product with_shared_work(Product product, const View& thin_x, const View& thin_weight,
                         const View& packed_x) {
  if (thin_x)
    product.thin = ThinTerm{thin_x.shape[-1], rows_of(thin_x), transposed(plane_of(thin_weight))};
  if (packed_x) product.packed_a = rows_of(packed_x);
  return product;
}

// The products of a matmul, one for each index of its batch dimensions.
class Batch {
 public:
  Batch(const Context& ctx, const View& a, const View& b, const View& addend, const View& out)
      : a_(a),
        b_(b),
        addend_(addend),
        out_(out),
        first_{out.shape[-2], out.shape[-1], a.shape[-1], plane_of(a), plane_of(b), plane_of(out)},
        count_(out.shape.first(out.ndim() - 2).product()) {
    if (addend) first_.addend = plane_of(addend);
    first_.precision = ctx.precision;
    if (count_ > 1 && folds()) {
      first_.rows *= std::exchange(count_, 1);
      first_.a = rows_of(a);
      first_.out = rows_of(out);
      if (addend && addend.shape == out.shape) first_.addend = rows_of(addend);
    }
  }

  int64_t scratch_bytes(const Context& ctx) const {
    if (count_ == 0) return 0;
    if (splits_each(ctx)) return gemm_scratch(ctx, first_);
    return parts_for(ctx, count_, grain()) * native_gemm_scratch(1, first_);
  }

  void run(const Context& ctx) const {
    if (splits_each(ctx)) {
      for (int64_t index = 0; index < count_; ++index) gemm(ctx, at(index));
      return;
    }
    const int64_t bytes = native_gemm_scratch(1, first_);
    const int64_t each = grain();
    claim_items(parts_for(ctx, count_, each), ceil_div(count_, each), [&](int part, int64_t item) {
      for (int64_t index = item * each; index < std::min(count_, (item + 1) * each); ++index) {
        native_gemm(1, at(index), ctx.scratch.data() + part * bytes);
      }
    });
  }

 private:
  // Whether the batch shares one b, and so is one tall product.
  bool folds() const {
    const bool addend_folds = !addend_ || addend_.ndim() == 0 || row_count(addend_) == 1 ||
                              (addend_.shape == out_.shape && rules::has_even_rows(addend_));
    return b_.shape.first(b_.ndim() - 2).product() == 1 && rules::has_even_rows(a_) &&
           out_.is_contiguous() && addend_folds;
  }

  int64_t grain() const { return ceil_div(kProductGrain, first_.work() + 4096); }

  // Whether threads share each product, rather than take whole ones.
  bool splits_each(const Context& ctx) const {
    return count_ == 1 || first_.work() >= 64 * kProductGrain * ctx.threads ||
           (count_ < ctx.threads && first_.work() >= kProductGrain * ctx.threads);
  }

  std::byte* matrix_at(const View& x, int64_t index) const {
    int64_t offset = 0;
    for (int64_t dim = -3; dim >= -x.ndim(); --dim) {
      if (x.shape[dim] > 1) offset += index % out_.shape[dim] * x.strides[dim];
      index /= out_.shape[dim];
    }
    return x.data + offset * itemsize(x.dtype);
  }

  Product at(int64_t index) const {
    Product product = first_;
    product.a.data = matrix_at(a_, index);
    product.b.data = matrix_at(b_, index);
    product.out.data = matrix_at(out_, index);
    if (product.addend) product.addend->data = matrix_at(addend_, index);
    return product;
  }

  const View& a_;
  const View& b_;
  const View& addend_;
  const View& out_;
  Product first_;
  int64_t count_;
};

// The sums of x's columns are a row of ones times x.
Product column_sums(const View& x, const View& out) {
  static const double kOne = 1;
  static const float kFloatOne = 1;
  const bool wide = x.dtype == DType::Float64;
  const void* one = wide ? static_cast<const void*>(&kOne) : &kFloatOne;
  const Plane ones{static_cast<std::byte*>(const_cast<void*>(one)), out.dtype, 0, 0};
  return {1, x.shape[-1], row_count(x), ones, rows_of(x), rows_of(out)};
}

}  // namespace

int64_t matmul_scratch(const Context& ctx, const View& a, const View& b, const View& addend,
                       const View& out) {
  return Batch(ctx, a, b, addend, out).scratch_bytes(ctx);
}

void matmul(const Context& ctx, const View& a, const View& b, const View& addend, const View& out) {
  Batch(ctx, a, b, addend, out).run(ctx);
}

int64_t matmul_as_scratch(const Context& ctx, const View& a, const View& b, const View& addend,
                          DType /*dtype*/, const View& out) {
  return matmul_scratch(ctx, a, b, addend, out);
}

void matmul_as(const Context& ctx, const View& a, const View& b, const View& addend,
               DType /*dtype*/, const View& out) {
  matmul(ctx, a, b, addend, out);
}

int64_t linear_scratch(const Context& ctx, const View& x, const View& weight, const View& bias,
                       const View& addend, const View& out) {
  return gemm_scratch(ctx, linear_product(ctx, x, plane_of(weight), bias, addend, out));
}

void linear(const Context& ctx, const View& x, const View& weight, const View& bias,
            const View& addend, const View& out) {
  gemm(ctx, linear_product(ctx, x, plane_of(weight), bias, addend, out));
}

int64_t quantized_linear_scratch(const Context& ctx, const View& x, const View& blocks,
                                 int64_t type, const View& bias, const View& addend,
                                 const View& out) {
  return fused_linear_scratch(ctx, x, blocks, bias, addend, {}, {}, {}, type, false, out);
}

void quantized_linear(const Context& ctx, const View& x, const View& blocks, int64_t type,
                      const View& bias, const View& addend, const View& out) {
  fused_linear(ctx, x, blocks, bias, addend, {}, {}, {}, type, false, out);
}

int64_t quantized_matmul_scratch(const Context& ctx, const View& x, const View& blocks,
                                 int64_t type, const View& addend, const View& out) {
  return fused_linear_scratch(ctx, x, blocks, {}, addend, {}, {}, {}, type, true, out);
}

void quantized_matmul(const Context& ctx, const View& x, const View& blocks, int64_t type,
                      const View& addend, const View& out) {
  fused_linear(ctx, x, blocks, {}, addend, {}, {}, {}, type, true, out);
}

void integer_rows(const Context& ctx, const View& x, const View& out) {
  const int64_t rows = row_count(x);
  claim_ranges(parts_for(ctx, rows, grain_for(x.shape[-1])), rows, kPackedAcross,
               [&](int64_t begin, int64_t end) {
                 pack_integer_rows(from(rows_of(x), begin, 0), end - begin, x.shape[-1],
                                   from(rows_of(out), begin, 0));
               });
}

int64_t fused_linear_scratch(const Context& ctx, const View& x, const View& weight,
                             const View& bias, const View& addend, const View& thin_x,
                             const View& thin_weight, const View& packed_x, int64_t type,
                             bool transposed, const View& out) {
  const Product main =
      linear_product(ctx, x, weight_of(weight, type, transposed), bias, addend, out);
  return gemm_scratch(ctx, with_shared_work(main, thin_x, thin_weight, packed_x));
}

void fused_linear(const Context& ctx, const View& x, const View& weight, const View& bias,
                  const View& addend, const View& thin_x, const View& thin_weight,
                  const View& packed_x, int64_t type, bool transposed, const View& out) {
  const Product main =
      linear_product(ctx, x, weight_of(weight, type, transposed), bias, addend, out);
  gemm(ctx, with_shared_work(main, thin_x, thin_weight, packed_x));
}

int64_t column_sum_scratch(const Context& ctx, const View& x, const View& out) {
  return native_gemm_scratch(ctx.threads, column_sums(x, out));
}

void column_sum(const Context& ctx, const View& x, const View& out) {
  native_gemm(ctx.threads, column_sums(x, out), ctx.scratch.data());
}

}  // namespace wherry::kernels
