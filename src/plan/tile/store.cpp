#include "plan/tile/store.h"

namespace wherry::plan {
namespace {

// The bytes of a tile that lie in a window, as a view of the whole value.
Layout bytes_of_tile(const Cut& cut, int64_t tile, ByteRange window) {
  const Range indices = cut.indices(tile);
  const int64_t begin = std::max(indices.begin * cut.inner, window.begin);
  const int64_t end = std::max(std::min(indices.end * cut.inner, window.end), begin);
  const DType dtype =
      (cut.inner | window.begin | window.end) % 4 == 0 ? DType::Int32 : DType::UInt8;
  const int64_t item = itemsize(dtype);
  return strided_layout({cut.outer, (end - begin) / item}, {cut.extent * cut.inner / item, 1},
                        dtype, begin / item);
}

Range tiles_in(const Cut& cut, ByteRange window) {
  if (cut.outer > 1) return cut.tiles();
  return {cut.tile_at(window.begin / cut.inner), cut.tile_at((window.end - 1) / cut.inner) + 1};
}

Layout flat_layout(int64_t bytes, DType dtype) {
  if (bytes % itemsize(dtype) != 0) dtype = DType::UInt8;
  return contiguous_layout({bytes / itemsize(dtype)}, dtype);
}

}  // namespace

const Cut* TileStore::cut_of(ValueId value) const {
  const auto found = cuts_.find(value);
  return found == cuts_.end() ? nullptr : &found->second;
}

// What a value that is not cut holds so far.
ValueId TileStore::whole(ValueId value) {
  const auto found = states_.find(value);
  if (found == states_.end()) return value;
  State& state = found->second;
  if (!state.tiles.empty()) return state.tiles[0];
  if (cut_of(state.prior) == nullptr) return state.prior;
  return state.tiles[0] = gather(state.prior, {0, program_.values[value].bytes});
}

// kNone for a tile that nothing has written.
ValueId TileStore::tile(ValueId value, int64_t index) {
  const Cut& cut = *cut_of(value);
  ValueId holder = value;
  for (; !states_[holder].tiles.contains(index); holder = states_[holder].prior) {
    const ValueId prior = states_[holder].prior;
    if (prior != kNone && cut_of(prior) != nullptr && *cut_of(prior) == cut) continue;
    if (prior == kNone && !program_.values[holder].is_initial()) return kNone;
    const ValueId made = states_[holder].tiles[index] = new_tile(holder, index);
    if (prior == kNone) break;
    const Layout bytes = bytes_of_tile(cut, index, {0, program_.values[value].bytes});
    build_.copy(read({prior, program_.pooled(bytes)}),
                {{made, program_.pooled(contiguous_layout(bytes.shape, bytes.dtype))}});
    break;
  }
  return states_[value].tiles[index] = states_[holder].tiles[index];
}

ValueId TileStore::new_tile(ValueId value, int64_t index) {
  const Cut& cut = *cut_of(value);
  const Range indices = cut.indices(index);
  Value tile = program_.values[value];
  tile.bytes = cut.outer * indices.size() * cut.inner;
  tile.layout = program_.pooled(flat_layout(tile.bytes, tile.layout->dtype));
  tile.written_back = false;
  if (tile.backing != kNone) {
    const auto [found, is_new] =
        backings_.try_emplace({tile.backing, index}, program_.backings.size());
    if (is_new) {
      Backing backing = program_.backings[tile.backing];
      backing.offset += indices.begin * cut.inner;
      backing.bytes = tile.bytes;
      program_.backings.push_back(backing);
    }
    tile.backing = found->second;
  }
  return program_.add(tile);
}

ValueId TileStore::new_window(ValueId value, int64_t bytes) {
  const Value& model = program_.values[value];
  const bool is_whole = bytes == model.bytes;
  return program_.add(
      {.bytes = bytes,
       .layout = is_whole ? model.layout : program_.pooled(flat_layout(bytes, model.layout->dtype)),
       .identity = model.identity,
       .is_settled = true});
}

ByteRange TileStore::window_around(const Use& view) const {
  const int64_t bytes = program_.values[view.value].bytes;
  const ByteRange extent = view.layout->extent();
  // Views that each reach over most of the value share one copy.
  const bool is_local = view.layout->is_dense() || 2 * extent.size() < bytes;
  return cut_of(view.value)->outer == 1 && is_local ? extent : ByteRange{0, bytes};
}

Use TileStore::shifted(const Layout& layout, ValueId window, int64_t bytes) const {
  Layout moved = layout;
  moved.offset -= bytes / itemsize(layout.dtype);
  return {window, program_.pooled(moved)};
}

ValueId TileStore::gather(ValueId value, ByteRange window) {
  const Cut& cut = *cut_of(value);
  ValueId latest = kNone;
  const Range tiles = tiles_in(cut, window);
  for (int64_t index = tiles.begin; index < tiles.end; ++index) {
    if (tile(value, index) == kNone) continue;
    const Layout bytes = bytes_of_tile(cut, index, window);
    const Use from = read({value, program_.pooled(bytes)});
    const ValueId prior = std::exchange(latest, new_window(value, window.size()));
    build_.copy(from, {shifted(bytes, latest, window.begin), prior});
  }
  return latest;
}

Use TileStore::read(const Use& view, bool is_complete) {
  if (view.value == kNone) return view;
  const Cut* cut = cut_of(view.value);
  if (cut == nullptr) return {whole(view.value), view.layout};
  if (const auto found = in_one_tile(*view.layout, *cut)) {
    return {tile(view.value, found->first), program_.pooled(found->second)};
  }
  const ByteRange window = window_around(view);
  if (!is_complete) return shifted(*view.layout, gather(view.value, window), window.begin);
  const auto [found, is_new] = gathered_.try_emplace({view.value, window.begin, window.end});
  if (is_new) found->second = gather(view.value, window);
  return shifted(*view.layout, found->second, window.begin);
}

TileStore::Write TileStore::open(const Use& view, bool is_last) {
  const ValueId value = view.value;
  const Cut* cut = cut_of(value);
  if (cut == nullptr) {
    const ValueId prior = program_.covers(view) ? kNone : whole(value);
    Value draft = program_.values[value];
    draft.written_back = false;
    return {
        {{states_[value].tiles[0] = is_last ? value : program_.add(draft), view.layout}, prior}};
  }
  if (const auto found = in_one_tile(*view.layout, *cut)) {
    const Use use{new_tile(value, found->first), program_.pooled(found->second)};
    const ValueId prior = program_.covers(use) ? kNone : tile(value, found->first);
    states_[value].tiles[found->first] = use.value;
    return {{use, prior}};
  }
  const ByteRange window = window_around(view);
  const Use use = shifted(*view.layout, new_window(value, window.size()), window.begin);
  return {{use, program_.covers(use) ? kNone : gather(value, window)}, value, window};
}

void TileStore::close(const Write& write) {
  if (!write.window) return;
  const Cut& cut = *cut_of(write.value);
  const Range tiles = tiles_in(cut, *write.window);
  for (int64_t index = tiles.begin; index < tiles.end; ++index) {
    const Layout bytes = bytes_of_tile(cut, index, *write.window);
    build_.copy(shifted(bytes, write.target.use.value, write.window->begin),
                open({write.value, program_.pooled(bytes)}, false).target);
  }
}

void TileStore::finish() {
  std::vector<ValueId> backed;
  for (const auto& [value, cut] : cuts_) {
    if (program_.values[value].backing != kNone) backed.push_back(value);
  }
  std::ranges::sort(backed);
  for (const ValueId value : backed) {
    const Range tiles = cut_of(value)->tiles();
    if (!program_.values[value].written_back) continue;
    for (int64_t index = tiles.begin; index < tiles.end; ++index) {
      Value& last = program_.values[tile(value, index)];
      last.written_back = !last.is_initial();
    }
  }
  for (const ValueId value : backed) {
    program_.values[value].written_back = false;
    program_.values[value].backing = kNone;
  }
}

}  // namespace wherry::plan
