// Stands between ops and their values while tiles replace them. Any view of any value can be read
// or written, so a poor choice of cuts costs copies, and is never wrong.
#pragma once

#include <map>
#include <unordered_map>

#include "plan/ir/builder.h"
#include "plan/tile/cut.h"

namespace wherry::plan {

using ValueCuts = std::unordered_map<ValueId, Cut>;

class TileStore {
 public:
  TileStore(Program& program, const ValueCuts& cuts, Builder& build)
      : program_(program), cuts_(cuts), build_(build) {}

  // Comes before the first write to a value. From then on, reading it gives what it holds so far.
  void begin(ValueId value, ValueId prior) { states_[value].prior = prior; }
  Use read(const Use& view, bool is_complete = true);

  // Where to write a view. After the op that does so, close() puts that in the value's tiles.
  struct Write {
    Target target;
    ValueId value = kNone;
    std::optional<ByteRange> window;  // The bytes of the value that the target is a copy of.
  };
  Write open(const Use& view, bool is_last);
  void close(const Write& write);

  // Hands the duty of being written back from values to their tiles.
  void finish();

 private:
  struct State {
    ValueId prior = kNone;
    std::map<int64_t, ValueId> tiles;  // The latest of each. A whole value is its own tile 0.
  };

  const Cut* cut_of(ValueId value) const;
  ValueId whole(ValueId value);
  ValueId tile(ValueId value, int64_t index);
  ValueId new_tile(ValueId value, int64_t index);
  ValueId new_window(ValueId value, int64_t bytes);
  ByteRange window_around(const Use& view) const;
  ValueId gather(ValueId value, ByteRange window);
  Use shifted(const Layout& layout, ValueId window, int64_t bytes) const;

  Program& program_;
  const ValueCuts& cuts_;
  Builder& build_;
  std::unordered_map<ValueId, State> states_;
  std::map<std::pair<BackingId, int64_t>, BackingId> backings_;  // Of tiles.
  std::map<std::tuple<ValueId, int64_t, int64_t>, ValueId> gathered_;
};

}  // namespace wherry::plan
