#include "generated/kernels/tiled.h"

#include <cmath>
#include <limits>

#include "kernels/support/block_math.h"
#include "schema/rules/tiled.h"

namespace wherry::kernels {
namespace {

struct Sums {
  double lse = -std::numeric_limits<double>::infinity();
  double own = 0;
  double weighted = 0;
};
static_assert(sizeof(Sums) == rules::kSumsPerRow * sizeof(double));

double weight_of(const View& weight, int64_t id) { return weight ? Lane(weight).get(id) : 1; }

void check_target(int64_t id, int64_t classes) {
  require_index(id >= 0 && id < classes, "Target {} is out of bounds: there are {} classes", id,
                classes);
}

// A row's loss is the sum over classes of share * (lse - logit).
struct Shares {
  Shares(const View& target, const View& weights, int64_t classes, int64_t ignore_index,
         double label_smoothing)
      : weight(weights),
        smoothing(label_smoothing),
        spread(smoothing == 0 ? 0 : smoothing / static_cast<double>(classes)) {
    for (const int64_t id : std::span(target.as<int64_t>(), target.numel())) {
      if (id != ignore_index) check_target(id, classes);
    }
    for (int64_t id = 0; id < classes && smoothing != 0; ++id) {
      spread_total += spread * weight_of(weight, id);
    }
  }
  double own(int64_t id) const { return (1 - smoothing) * weight_of(weight, id); }

  const View& weight;
  double smoothing;
  double spread;  // Every class has this share, times its weight.
  double spread_total = 0;
};

template <class T>
void add_logits(const Lane& logits, int64_t count, const Lane& weights, bool smooths, Sums& sums) {
  const auto [top, sum] = exp_sum<T>(logits, count);
  // A part whose logits are all minus infinity adds nothing.
  if (top != -std::numeric_limits<double>::infinity()) {
    const double highest = std::max(top, sums.lse);
    sums.lse = highest + std::log(sum * std::exp(top - highest) + std::exp(sums.lse - highest));
  }
  LaneBuffer<T> buffer, weight_buffer;
  for_lane_blocks(smooths ? count : 0, [&](int64_t first, int64_t n) {
    const T* values = logits.read(first, n, buffer);
    const T* factors = weights.read(first, n, weight_buffer);
    sums.weighted +=
        factors ? block_math<T>().dot(values, factors, n) : block_math<T>().sum(values, n);
  });
}

// `own` is the target's position among these logits, and may lie outside them.
template <class T>
void write_gradient(const Lane& logits, int64_t count, const Lane& weights, double lse, int64_t own,
                    double own_share, double spread, double total, const Lane& out) {
  const BlockMath<T>& math = block_math<T>();
  LaneBuffer<T> buffer, weight_buffer;
  for_lane_blocks(count, [&](int64_t first, int64_t n) {
    T* result = out.place(first, buffer);
    math.exp(logits.read(first, n, buffer), static_cast<T>(lse), static_cast<T>(total), result, n);
    if (const T* factors = spread == 0 ? nullptr : weights.read(first, n, weight_buffer)) {
      math.add(result, factors, static_cast<T>(-spread), result, n);
    } else if (spread != 0) {
      math.affine(result, static_cast<T>(spread), 1, 0, result, n);
    }
    if (own >= first && own < first + n) result[own - first] -= static_cast<T>(own_share);
    out.write(result, first, n);
  });
}

Lane weights_from(const View& weight, int64_t first) {
  return weight ? Lane(weight, first) : Lane();
}

int64_t id_at(const View& ids, int64_t i) {
  return ids.dtype == DType::Int64 ? ids.as<int64_t>()[i] : ids.as<int32_t>()[i];
}

}  // namespace

void counted_first(const Context& /*ctx*/, const View& target, const View& weight, int64_t classes,
                   int64_t ignore_index, DType /*dtype*/, const View& order, const View& count,
                   const View& divisor) {
  const std::span ids(target.as<int64_t>(), target.numel());
  const int64_t counted = std::ssize(ids) - std::ranges::count(ids, ignore_index);
  std::array<int64_t, 2> next{0, counted};
  double sum = 0;
  for (int64_t row = 0; row < std::ssize(ids); ++row) {
    order.as<int64_t>()[next[ids[row] == ignore_index ? 1 : 0]++] = row;
    if (ids[row] == ignore_index) continue;
    check_target(ids[row], classes);
    sum += weight_of(weight, ids[row]);
  }
  *count.as<int64_t>() = counted;
  Lane(divisor).set(0, sum);
}

void cross_entropy_part(const Context& ctx, const View& logits, const View& target,
                        const View& weight, const View& sums, int64_t first, int64_t ignore_index,
                        double label_smoothing, const View& out) {
  const int64_t count = logits.shape[1];
  parallel_for(ctx, target.numel(), grain_for(4 * count), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      Sums& result = out.as<Sums>()[row] = sums ? sums.as<Sums>()[row] : Sums();
      const int64_t id = target.as<int64_t>()[row];
      if (id == ignore_index || count == 0) continue;
      const Lane lane(logits, row * logits.strides[0]);
      if (id >= first && id - first < count) result.own = lane.get(id - first);
      with_lane_float(ctx.dtype, [&]<class T>(T) {
        add_logits<T>(lane, count, weights_from(weight, first), label_smoothing != 0, result);
      });
    }
  });
}

void cross_entropy_of_parts(const Context& /*ctx*/, const View& sums, const View& target,
                            const View& weight, int64_t classes, int64_t ignore_index,
                            double label_smoothing, DType /*dtype*/, const View& out) {
  const Shares shares(target, weight, classes, ignore_index, label_smoothing);
  for (int64_t row = 0; row < target.numel(); ++row) {
    const auto [lse, own, weighted] = sums.as<Sums>()[row];
    const int64_t id = target.as<int64_t>()[row];
    const double spread = shares.spread_total * lse - shares.spread * weighted;
    Lane(out).set(row, id == ignore_index ? 0 : shares.own(id) * (lse - own) + spread);
  }
}

void cross_entropy_part_backward(const Context& ctx, const View& grad, const View& logits,
                                 const View& target, const View& weight, const View& sums,
                                 int64_t first, int64_t classes, int64_t ignore_index,
                                 double label_smoothing, const View& out) {
  const Shares shares(target, weight, classes, ignore_index, label_smoothing);
  const int64_t count = logits.shape[1];
  parallel_for(ctx, target.numel(), grain_for(4 * count), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t id = target.as<int64_t>()[row];
      const Lane to(out, row * out.strides[0]);
      if (id == ignore_index) {
        std::fill(to.at(0), to.at(count), std::byte{});
        continue;
      }
      const double scale = Lane(grad).get(row);
      const double own = scale * shares.own(id);
      with_lane_float(ctx.dtype, [&]<class T>(T) {
        write_gradient<T>(Lane(logits, row * logits.strides[0]), count, weights_from(weight, first),
                          sums.as<Sums>()[row].lse, id - first, own, scale * shares.spread,
                          own + scale * shares.spread_total, to);
      });
    }
  });
}

void embedding_part(const Context& /*ctx*/, const View& weight, const View& ids, const View& found,
                    int64_t first, int64_t rows, DType /*dtype*/, const View& out) {
  const int64_t width = weight.shape[1];
  if (!found) std::fill_n(out.data, out.nbytes(), std::byte{});
  if (found && found.data != out.data) {
    convert(found.data, found.dtype, out.data, out.dtype, out.numel());
  }
  for (int64_t i = 0; i < ids.numel(); ++i) {
    const int64_t id = id_at(ids, i);
    require_index(id >= 0 && id < rows, "index {} is out of range for a table of {} rows", id,
                  rows);
    if (id < first || id - first >= weight.shape[0]) continue;
    convert(Lane(weight).at((id - first) * width), weight.dtype, Lane(out).at(i * width), out.dtype,
            width);
  }
}

void embedding_part_backward(const Context& ctx, const View& table, const View& grad,
                             const View& ids, int64_t first, int64_t padding_idx, const View& out) {
  const int64_t width = table.shape[1];
  if (table.data != out.data) std::copy_n(table.data, table.nbytes(), out.data);
  with_lane_float(ctx.dtype, [&]<class T>(T) {
    LaneBuffer<T> buffer, addend;
    for (int64_t i = 0; i < ids.numel(); ++i) {
      const int64_t id = id_at(ids, i);
      if (id == padding_idx || id < first || id - first >= table.shape[0]) continue;
      const Lane row(out, (id - first) * width);
      for_lane_blocks(width, [&](int64_t column, int64_t n) {
        T* sum = row.place(column, buffer);
        block_math<T>().add(row.read(column, n, buffer),
                            Lane(grad, i * width).read(column, n, addend), 1, sum, n);
        row.write(sum, column, n);
      });
    }
  });
}

}  // namespace wherry::kernels
