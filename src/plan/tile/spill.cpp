// Replaces each value that is cut by its tiles. Which of them are in memory, and when, is then
// the schedule's choice, as for any other value.
#include <unordered_map>

#include "core/system/process.h"
#include "plan/tile/tiles.h"

namespace wherry::plan {
namespace {

class Splitter {
 public:
  Splitter(Program& program, Tiles& cuts)
      : program_(program),
        cuts_(cuts),
        build_(program, ops_),
        first_tile_(program.backings.size(), kNone) {}

  void run() {
    const auto originals = static_cast<ValueId>(program_.values.size());
    for (const Op& op : std::exchange(program_.ops, {})) {
      const std::vector<Op> parts = is_local(op) ? std::vector<Op>{} : tiled(program_, cuts_, op);
      // Drafts come before the values that they lead to.
      for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
        for (const auto& [value, prior] : part->results) {
          if (prior >= originals) cuts_.set(prior, cuts_.tile_bytes(value));
        }
      }
      for (const Op& part : parts) place(part);
      if (parts.empty()) place(op);
    }
    program_.ops = std::move(ops_);
    for (ValueId id = 0; id < originals; ++id) {
      if (cuts_.tile_bytes(id) == 0) continue;
      if (program_.values[id].written_back) {
        for (const ValueId tile : tiles_of(id)) {
          program_.values[tile].written_back = !program_.values[tile].is_initial();
        }
      }
      program_.values[id].written_back = false;
      program_.values[id].backing = kNone;
    }
  }

 private:
  int32_t count_of(ValueId value) const {
    return static_cast<int32_t>(ceil_div(program_.values[value].bytes, cuts_.tile_bytes(value)));
  }

  bool is_local(const Op& op) const {
    const auto in_one_tile = [&](const Use& use) { return cuts_.tile_of(use) != kNone; };
    return std::ranges::all_of(op.inputs, in_one_tile) &&
           std::ranges::all_of(op.outputs, in_one_tile);
  }

  BackingId backing_of_tile(ValueId value, int32_t tile) {
    const BackingId whole = program_.values[value].backing;
    if (whole == kNone) return kNone;
    if (first_tile_[whole] == kNone) {
      first_tile_[whole] = static_cast<BackingId>(program_.backings.size());
      Backing backing = program_.backings[whole];
      const int64_t each = cuts_.tile_bytes(value);
      for (const int64_t total = backing.bytes; backing.offset < total; backing.offset += each) {
        backing.bytes = std::min(each, total - backing.offset);
        program_.backings.push_back(backing);
      }
      program_.notes.push_back(
          {"spill", node_,
           fmt::format("a tensor of {} on disk is used in {} tiles",
                       format_size(program_.backings[whole].bytes), count_of(value))});
    }
    return first_tile_[whole] + tile;
  }

  ValueId new_tile(ValueId whole, int32_t tile) {
    Value value = program_.values[whole];
    const int64_t each = cuts_.tile_bytes(whole);
    const DType dtype = value.layout->dtype;
    value.bytes = std::min(each, value.bytes - tile * each);
    value.layout = program_.pooled(contiguous_layout({value.bytes / itemsize(dtype)}, dtype));
    value.backing = backing_of_tile(whole, tile);
    value.written_back = false;
    return program_.add(value);
  }

  // kNone for a tile that nothing has written yet.
  std::vector<ValueId>& tiles_of(ValueId value) {
    std::vector<ValueId>& tiles = tiles_[value];
    while (std::ssize(tiles) < count_of(value)) {
      const auto tile = static_cast<int32_t>(tiles.size());
      tiles.push_back(program_.values[value].is_initial() ? new_tile(value, tile) : kNone);
    }
    return tiles;
  }

  // A tile's bytes as an operand, in the tile itself or in a whole copy.
  Use bytes_of(ValueId holder, int64_t offset, int64_t bytes) const {
    const DType dtype = (offset | bytes) % 4 == 0 ? DType::Int32 : DType::UInt8;
    const int64_t item = itemsize(dtype);
    return {holder, program_.pooled(strided_layout({bytes / item}, {1}, dtype, offset / item))};
  }

  ValueId whole_like(ValueId value) {
    const Value& model = program_.values[value];
    return program_.add({.bytes = model.bytes, .layout = model.layout, .identity = model.identity});
  }

  // For an op that cannot work on tiles.
  ValueId gathered(ValueId value) {
    if (cuts_.tile_bytes(value) == 0) return value;
    if (const auto found = gathered_.find(value); found != gathered_.end()) return found->second;
    const std::vector<ValueId> tiles = tiles_of(value);
    const ValueId whole = whole_like(value);
    PartialWrites parts(build_, whole, std::ssize(tiles) - std::ranges::count(tiles, kNone));
    for (int64_t k = 0; k < std::ssize(tiles); ++k) {
      if (tiles[k] == kNone) continue;
      const int64_t bytes = program_.values[tiles[k]].bytes;
      const Use part = bytes_of(whole, k * cuts_.tile_bytes(value), bytes);
      build_.copy(like(part, tiles[k]), parts.next(part));
    }
    return gathered_[value] = whole;
  }

  void scatter(ValueId whole, ValueId value) {
    for (int32_t k = 0; k < count_of(value); ++k) {
      const ValueId tile = tiles_of(value)[k] = new_tile(value, k);
      const Use part = bytes_of(whole, k * cuts_.tile_bytes(value), program_.values[tile].bytes);
      build_.copy(part, {like(part, tile)});
    }
  }

  // The same layout at the start of another value.
  Use like(const Use& use, ValueId value) const {
    return moved(use, value, use.layout->offset * itemsize(use.layout->dtype));
  }
  Use moved(const Use& use, ValueId value, int64_t bytes) const {
    Layout layout = *use.layout;
    layout.offset -= bytes / itemsize(layout.dtype);
    return {value, program_.pooled(layout)};
  }

  // Gives false, having done nothing, unless the result's only output lies in one tile.
  bool write_in_tile(Op& op, Result& result) {
    const int64_t each = cuts_.tile_bytes(result.value);
    Use& output = *std::ranges::find(op.outputs, result.value, &Use::value);
    const int32_t k = cuts_.tile_of(output);
    if (k == kNone || std::ranges::count(op.outputs, result.value, &Use::value) > 1 ||
        (result.prior != kNone && cuts_.tile_bytes(result.prior) != each)) {
      return false;
    }
    std::vector<ValueId> tiles = tiles_of(result.prior == kNone ? result.value : result.prior);
    const ValueId old = std::exchange(tiles[k], new_tile(result.value, k));
    output = moved(output, tiles[k], k * each);
    tiles_[std::exchange(result.value, tiles[k])] = std::move(tiles);
    result.prior = program_.covers(output) ? kNone : old;
    return true;
  }

  void place(const Op& original) {
    const auto is_cut = [&](ValueId value) { return cuts_.tile_bytes(value) > 0; };
    if (std::ranges::none_of(original.reads, is_cut) &&
        std::ranges::none_of(original.results, is_cut, &Result::value)) {
      ops_.push_back(original);
      return;
    }
    node_ = original.node;
    build_.stand_for(original);
    Op op = original;
    for (Use& input : op.inputs) {
      if (!is_cut(input.value)) continue;
      const int32_t k = cuts_.tile_of(input);
      input = k == kNone
                  ? Use{gathered(input.value), input.layout}
                  : moved(input, tiles_of(input.value)[k], k * cuts_.tile_bytes(input.value));
    }
    std::vector<std::pair<ValueId, ValueId>> to_scatter;
    for (Result& result : op.results) {
      if (is_cut(result.value) && write_in_tile(op, result)) continue;
      result.prior = gathered(result.prior);
      if (!is_cut(result.value)) continue;
      const ValueId whole = whole_like(result.value);
      for (Use& output : op.outputs)
        output.value = output.value == result.value ? whole : output.value;
      to_scatter.emplace_back(whole, std::exchange(result.value, whole));
    }
    build_.add(std::move(op));
    for (const auto& [whole, value] : to_scatter) scatter(whole, value);
  }

  Program& program_;
  Tiles& cuts_;
  std::vector<Op> ops_;
  Builder build_;
  std::vector<BackingId>
      first_tile_;  // For each backing that is cut, the backing of its first tile.
  std::unordered_map<ValueId, std::vector<ValueId>> tiles_;
  std::unordered_map<ValueId, ValueId> gathered_;
  int32_t node_ = 0;
};

}  // namespace

void split_large_values(Program& program, const Variant& variant) {
  if (std::ranges::none_of(program.backings, &Backing::on_disk)) return;
  Tiles cuts(program, variant);
  if (!cuts.any()) return;
  Splitter(program, cuts).run();
  remove_dead_ops(program);
}

}  // namespace wherry::plan
