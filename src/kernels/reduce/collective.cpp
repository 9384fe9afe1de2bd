#include "generated/kernels/collective.h"

#include "distributed/group.h"
#include "kernels/support/block_math.h"
#include "kernels/support/combine.h"
#include "schema/rules/collective.h"

namespace wherry::kernels {
namespace {

using distributed::Cells;
using distributed::current_group;
using distributed::Exchange;
using distributed::Group;

constexpr std::array<std::string_view, 4> kHowNames{"sum", "product", "min", "max"};

template <class T, T (*Combine)(T, T)>
void merge_bytes(std::byte* total, const std::byte* from, int64_t bytes) {
  auto* a = reinterpret_cast<T*>(total);
  const auto* b = reinterpret_cast<const T*>(from);
  const int64_t count = bytes / static_cast<int64_t>(sizeof(T));
  if constexpr (std::is_floating_point_v<T>) {
    if (Combine == combine::plus<T>) return block_math<T>().add(a, b, 1, a, count);
  }
  for (int64_t i = 0; i < count; ++i) a[i] = Combine(a[i], b[i]);
}

auto merge_for(DType dtype, int64_t how) {
  return with_type(dtype, [&]<class T>(std::type_identity<T>) {
    return std::array{merge_bytes<T, combine::plus>, merge_bytes<T, combine::times>,
                      merge_bytes<T, combine::lesser>, merge_bytes<T, combine::greater>}[how];
  });
}

Cells shards_of(int64_t count, DType dtype, int ranks) {
  return {count * itemsize(dtype), rules::shard_size(count, ranks) * itemsize(dtype)};
}

Cells start_from(const View& x, const View& out) {
  if (x.data != out.data) std::copy_n(x.data, x.nbytes(), out.data);
  return shards_of(x.numel(), x.dtype, current_group().mpi.size());
}

void require_row_each(const View& x) {
  const int ranks = current_group().mpi.size();
  require(x.shape[0] == ranks, "there are {} ranks, so {} must have as many rows", ranks, x);
}

}  // namespace

void all_reduce(const Context& /*ctx*/, const View& x, int64_t how, const View& out) {
  Group& group = current_group();
  Exchange& exchange = group.begin(fmt::format("all_reduce ({}) on {}", kHowNames[how], x));
  const Cells cells = start_from(x, out);
  exchange.reduce(out.data, cells, out.data + cells.begin(group.mpi.rank()),
                  merge_for(x.dtype, how));
  exchange.gather(out.data, cells);
}

void broadcast_from(const Context& /*ctx*/, const View& x, int64_t root, const View& out) {
  Group& group = current_group();
  require_value(root >= 0 && root < group.mpi.size(), "there is no rank {} among {}", root,
                group.mpi.size());
  Exchange& exchange = group.begin(fmt::format("broadcast from rank {} on {}", root, x));
  exchange.broadcast(out.data, start_from(x, out), static_cast<int>(root));
}

void all_gather(const Context& /*ctx*/, const View& x, int64_t /*ranks*/, const View& out) {
  require_row_each(out);
  Group& group = current_group();
  Exchange& exchange = group.begin(fmt::format("all_gather on {}", x));
  const Cells cells{out.nbytes(), x.nbytes()};
  std::copy_n(x.data, x.nbytes(), out.data + cells.begin(group.mpi.rank()));
  exchange.gather(out.data, cells);
}

void reduce_scatter(const Context& /*ctx*/, const View& x, int64_t how, const View& out) {
  require_row_each(x);
  Group& group = current_group();
  Exchange& exchange = group.begin(fmt::format("reduce_scatter ({}) on {}", kHowNames[how], x));
  const Cells cells{x.nbytes(), out.nbytes()};
  std::copy_n(x.data + cells.begin(group.mpi.rank()), out.nbytes(), out.data);
  exchange.reduce(x.data, cells, out.data, merge_for(x.dtype, how));
}

void gather_shards(const Context& /*ctx*/, const View& x, const View& out) {
  Exchange& exchange = current_group().begin(fmt::format("gather_shards on {}", x));
  exchange.gather(out.data, start_from(x, out));
}

void start_sum(const Context& ctx, std::span<const View> terms, bool scatter, const View& out) {
  Group& group = current_group();
  const int ranks = group.mpi.size();
  const int copies = scatter ? ranks : 1;
  const auto parts_of = [&](const View& term) {
    return scatter ? shards_of(term.numel(), ctx.dtype, ranks)
                   : Cells{term.nbytes(), term.nbytes()};
  };
  int64_t bytes = 0;
  for (const View& term : terms) bytes += parts_of(term).cell_bytes;
  require(bytes <= group.pipeline.slot_bytes() / copies, "{} x {} bytes do not fit in a slot of {}",
          copies, bytes, group.pipeline.slot_bytes());
  std::byte* const slot = group.pipeline.next_slot().data();
  std::byte* next = slot;
  for (int copy = 0; copy < copies; ++copy) {
    for (const View& term : terms) {
      const Cells parts = parts_of(term);
      next = std::copy_n(term.data + parts.begin(copy), parts.size(copy), next);
      next = std::fill_n(next, parts.cell_bytes - parts.size(copy), std::byte{});
    }
  }
  const Cells cells = scatter ? Cells{ranks * bytes, bytes}
                              : shards_of(bytes / itemsize(ctx.dtype), ctx.dtype, ranks);
  const auto what = fmt::format("start_sum{} on {} bytes in {} tensors, first {}",
                                scatter ? " (scatter)" : "", bytes, terms.size(), terms[0]);
  *out.as<int64_t>() = group.pipeline.start([=, &group, merge = merge_for(ctx.dtype, 0)] {
    std::byte* own = slot + cells.begin(group.mpi.rank());
    group.exchange.agree(what);
    group.exchange.reduce(slot, cells, own, merge);
    if (!scatter) group.exchange.gather(slot, cells);
    return std::span<const std::byte>(scatter ? own : slot, bytes);
  });
}

void finish_sum(const Context& /*ctx*/, const View& ticket, int64_t /*count*/, DType /*dtype*/,
                const View& out) {
  const auto sum = current_group().pipeline.finish(*ticket.as<int64_t>());
  require(std::ssize(sum) == out.nbytes(), "the sum has {} bytes, so it is not {}", sum.size(),
          out);
  std::ranges::copy(sum, out.data);
}

}  // namespace wherry::kernels
