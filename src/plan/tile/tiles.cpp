#include "plan/tile/tiles.h"

#include <numeric>

#include "core/disk.h"

namespace wherry::plan {
namespace {

constexpr int64_t kLargestDiskTile = 32 * kMiB;

// The dimension whose elements lie furthest apart.
int64_t outermost(const Layout& layout) {
  int64_t found = 0;
  for (int64_t dim = 1; dim < layout.ndim(); ++dim) {
    const bool further = layout.strides[dim] > layout.strides[found] || layout.shape[found] == 1;
    if (layout.shape[dim] > 1 && further) found = dim;
  }
  return found;
}

// 0 if the value stays whole.
int64_t row_tile_bytes(const Value& value, const Variant& variant) {
  const Layout& layout = *value.layout;
  if (layout.numel() < 2 || layout.nbytes() != value.bytes || !layout.is_dense()) return 0;
  const int64_t rows = layout.shape[outermost(layout)];
  const int64_t tile_rows = rows_on_disk(variant, rows, layout.numel() / rows);
  return tile_rows < rows ? value.bytes / rows * tile_rows : 0;
}

// As a large gradient is, on its way to other ranks.
bool is_sent_in_parts(const Program& program, const Flow& flow, ValueId value) {
  return std::ranges::any_of(flow.readers[value], [&](OpId reader) {
    const Op& op = program.ops[reader];
    return op.schema->collective && std::ranges::any_of(op.inputs, [&](const Use& use) {
             return use.value == value && !program.covers(use);
           });
  });
}

// The operands that are best cut alike.
std::vector<Use> companions(const Op& op) {
  std::vector<Use> uses = op.outputs;
  if (runs_flat(op)) {
    uses.insert(uses.end(), op.inputs.begin(), op.inputs.end());
  } else if (op.is("embedding_backward")) {
    uses.push_back(op.input("table"));
  } else if (op.is("matmul") || op.is("matmul_as")) {
    uses.push_back(op.input("addend"));
  } else {
    return {};
  }
  return uses;
}

}  // namespace

int64_t rows_on_disk(const Variant& variant, int64_t rows, int64_t row_elements) {
  // An update holds four tiles at once.
  const int64_t elements =
      std::min(variant.tile_bytes / 4, kLargestDiskTile) / itemsize(DType::Float32);
  if (!variant.options.is_on("spill") || rows * row_elements <= 2 * elements) return rows;
  const int64_t wanted = std::max<int64_t>(elements / row_elements, 1);
  // Tiles that start on a page go to disk without a copy, in 16-bit floats too.
  constexpr int64_t kPageElements = kDiskAlignment / 2;
  const int64_t unit = kPageElements / std::gcd(row_elements, kPageElements);
  const int64_t even = ceil_div(rows, ceil_div(rows, wanted));
  return std::min(rows, even < unit ? even : round_up(even, unit));
}

bool runs_flat(const Op& op) {
  if (op.is("adam8bit_update")) return true;
  if (op.schema->collective || !(op.schema->elementwise || op.is("full"))) return false;
  const Layout& out = *op.outputs[0].layout;
  const auto is_alike = [&](const Use& use) {
    Layout layout = *use.layout;
    layout.dtype = out.dtype;
    return !use || indexed_alike(layout, out);
  };
  return out.is_dense() && std::ranges::all_of(op.outputs, is_alike) &&
         std::ranges::all_of(op.inputs, [&](const Use& use) {
           return use.value == kNone || use.layout->numel() == 1 || is_alike(use);
         });
}

Tiles::Tiles(const Program& program, const Variant& variant)
    : program_(program), tile_bytes_(program.values.size()) {
  const Flow flow(program);
  std::vector<int64_t> of_backing(program.backings.size());
  for (const Value& value : program.values) {
    if (value.backing != kNone && program.backings[value.backing].on_disk &&
        of_backing[value.backing] == 0) {
      of_backing[value.backing] = row_tile_bytes(value, variant);
    }
  }
  std::vector<ValueId> reached;
  for (ValueId id = 0; id < std::ssize(program.values); ++id) {
    const BackingId backing = program.values[id].backing;
    if (backing != kNone) {
      tile_bytes_[id] = of_backing[backing];
    } else if (is_sent_in_parts(program, flow, id)) {
      tile_bytes_[id] = row_tile_bytes(program.values[id], variant);
    }
    if (tile_bytes_[id] > 0) reached.push_back(id);
  }
  any_ = !reached.empty();
  for (size_t i = 0; i < reached.size(); ++i) {
    const ValueId value = reached[i];
    if (flow.producer[value] != kNone) spread(value, program.ops[flow.producer[value]], reached);
    for (const OpId reader : flow.readers[value]) spread(value, program.ops[reader], reached);
  }
}

void Tiles::spread(ValueId from, const Op& op, std::vector<ValueId>& reached) {
  const auto reach = [&](ValueId value, int64_t bytes) {
    if (value == kNone || tile_bytes_[value] != 0 || program_.values[value].backing != kNone)
      return;
    tile_bytes_[value] = bytes;
    reached.push_back(value);
  };
  for (const auto& [value, prior] : op.results) {
    if (value == from || prior == from) reach(value == from ? prior : value, tile_bytes_[from]);
  }
  const std::vector<Use> uses = companions(op);
  const auto known = std::ranges::find(uses, from, &Use::value);
  const int64_t elements = known == uses.end() ? 0 : tile_elements(*known);
  for (const Use& use : uses) {
    if (elements > 0 && use.value != kNone && program_.covers(use) &&
        use.layout->numel() == known->layout->numel()) {
      reach(use.value, elements * itemsize(use.layout->dtype));
    }
  }
}

void Tiles::set(ValueId value, int64_t bytes) {
  tile_bytes_.resize(program_.values.size());
  tile_bytes_[value] = bytes;
}

int64_t Tiles::tile_elements(const Use& use) const {
  const int64_t bytes = tile_bytes(use.value);
  const int64_t item = itemsize(use.layout->dtype);
  return bytes > 0 && bytes % item == 0 && program_.covers(use) ? bytes / item : 0;
}

int32_t Tiles::tile_of(const Use& use) const {
  const int64_t bytes = tile_bytes(use.value);
  if (bytes == 0) return 0;
  const ByteRange extent = use.layout->extent();
  const bool inside = use.layout->numel() > 0 && extent.begin / bytes == (extent.end - 1) / bytes &&
                      bytes % itemsize(use.layout->dtype) == 0;
  return inside ? static_cast<int32_t>(extent.begin / bytes) : kNone;
}

}  // namespace wherry::plan
