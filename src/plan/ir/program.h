// The form that the passes work on. Every version of a buffer is a value of its own, made by one
// op and never changed, so an op may be moved, split or run again.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "plan/ir/options.h"

namespace wherry::plan {

using ValueId = int32_t;
using OpId = int32_t;
using BackingId = int32_t;
inline constexpr int32_t kNone = -1;

constexpr int64_t ceil_div(int64_t count, int64_t each) { return (count + each - 1) / each; }
constexpr int64_t round_up(int64_t count, int64_t unit) { return ceil_div(count, unit) * unit; }

// The storage behind values that outlive the call: an External or Escaping buffer, or a tile of
// one.
struct Backing {
  graph::BufferId buffer = graph::kNoBuffer;
  int64_t offset = 0;  // Within the buffer.
  int64_t bytes = 0;
  bool external = false;
  // In memory, every version is made in that storage. On disk, versions are made in the arena; the
  // first is read from the storage, and the last is written to it.
  bool on_disk = false;
};

struct Value {
  int64_t bytes = 0;
  const Layout* layout = nullptr;  // Of its first appearance.
  Identity identity;
  int32_t node = kNone;  // The recorded node that makes it.
  BackingId backing = kNone;
  int64_t version = 0;        // Orders the values of one backing.
  bool written_back = false;  // It must be in its backing storage after the call.
  bool is_settled = false;    // The tiler has cut it as far as it should, or has found no way to.
  bool is_transient = false;  // A tile that is made again for a later loop, however much is free.

  bool is_initial() const { return backing != kNone && version == 0; }
};

inline const Layout kAbsent{};

// An operand. An absent one, and one that gives only its layout, has no value.
struct Use {
  ValueId value = kNone;
  const Layout* layout = &kAbsent;

  explicit operator bool() const { return layout->present; }
};

struct Result {
  ValueId value = kNone;
  ValueId prior = kNone;  // After a partial write, the value that the other bytes come from.
};

// An attribute that each call takes afresh from its own record.
struct AttrSource {
  size_t position = 0;
  int32_t node = 0;
  size_t from = 0;
};

// A result that may take the memory of a value that the op reads. Both are positions.
struct Overlay {
  size_t result = 0;
  size_t read = 0;
  bool is_prior = false;
};

// A product that is known to be zero unless `count`, an int64, exceeds `above`.
struct Gate {
  ValueId count = kNone;
  int64_t above = 0;
  int64_t dim = 0;  // Of the first input: the rows that are counted, of which `above` come before.
};

struct Op {
  const Schema* schema = nullptr;
  std::vector<Use> inputs;
  std::vector<Use> outputs;
  std::vector<Result> results;  // The outputs' values, each once.
  std::shared_ptr<const Attrs> attrs;
  std::vector<AttrSource> attr_sources;
  DType dtype = DType::Float32;
  int32_t node = 0;  // The recorded node that it stands for.
  Origin origin;
  Gate gate;
  bool in_loss = false;        // Part of a loss that runs in tiles.
  bool replayed = false;       // A copy of another op, for a second backward pass.
  int32_t iteration = 0;       // Shared by the ops for one tile of one loop; else 0.
  std::vector<ValueId> after;  // Values that it does not use, but waits for.

  // Filled by link().
  std::vector<ValueId> reads;     // Every value that it needs, each once, sorted.
  std::vector<Overlay> overlays;  // Priors come first.

  // Filled by measure().
  int threads = 1;
  int64_t scratch = 0;
  int64_t flops = 0;
  int64_t bytes_moved = 0;
  double seconds = 0;

  bool is(std::string_view name) const { return schema->name == name; }
  // By name, for ops without a list.
  size_t input_position(std::string_view name) const;
  const Use& input(std::string_view name) const { return inputs[input_position(name)]; }
  const Attr& attr(std::string_view name) const { return (*attrs)[schema->attr_index(name)]; }
  size_t read_position(ValueId value) const {
    return static_cast<size_t>(std::ranges::lower_bound(reads, value) - reads.begin());
  }
  size_t result_position(ValueId value) const {
    return static_cast<size_t>(std::ranges::find(results, value, &Result::value) - results.begin());
  }
};

struct LayoutHash {
  size_t operator()(const Layout& layout) const;
};
using LayoutPool = std::unordered_set<Layout, LayoutHash>;

// A decision of a pass, for explain().
struct Note {
  std::string_view pass;
  int32_t node = 0;
  std::string text;
};

// Running the ops in turn is right.
struct Program {
  std::vector<Backing> backings;
  std::vector<Value> values;
  std::vector<Op> ops;
  std::vector<Note> notes;
  std::map<ValueId, std::vector<Note>> obstacles;  // Why a large value is not cut into tiles.
  int32_t iterations = 0;
  std::shared_ptr<LayoutPool> layouts = std::make_shared<LayoutPool>();  // Copies share it.
  int threads = 1;
  int64_t alignment = 64;  // Of every place in the arena.

  const Layout* pooled(const Layout& layout) const { return &*layouts->insert(layout).first; }
  ValueId add(const Value& value) {
    values.push_back(value);
    return static_cast<ValueId>(values.size() - 1);
  }
  bool in_arena(ValueId value) const {
    return values[value].backing == kNone || backings[values[value].backing].on_disk;
  }
  int64_t aligned(int64_t bytes) const { return round_up(bytes, alignment); }
  int64_t arena_bytes(ValueId value) const {
    return in_arena(value) ? aligned(values[value].bytes) : 0;
  }
  bool covers(const Use& use) const {
    return use.layout->nbytes() == values[use.value].bytes && use.layout->is_dense();
  }
};

// What goes to disk, besides what is there already.
enum class Spill : uint8_t { Nothing, State, Parameters, Everything };

// The choices that the passes are given. The planner tries ever more frugal ones.
struct Variant {
  const Options& options;
  int64_t tile_bytes = 0;
  Spill spill = Spill::Nothing;
  double kept_gradients = 1;  // The share that waits for the clip. The rest are made twice.
  int64_t large_bytes = 0;    // Any larger value is cut into tiles; 0 for only losses and the disk.
};

// The live ops of a record.
Program lower(const graph::Graph& graph, int threads);

std::vector<View> views_of(const std::vector<Use>& uses);
// Derives `reads` and `overlays`. Call it after changing an op's operands.
void link(const Program& program, Op& op);
void remove_dead_ops(Program& program);
// Orders the values of each backing as the ops make them.
void number_versions(Program& program);
// Throws, naming `pass`, if the program is not sound.
void verify(const Program& program, std::string_view pass);

// Who makes and who reads each value.
struct Flow {
  explicit Flow(const Program& program);

  std::vector<OpId> producer;              // kNone for an initial value.
  std::vector<std::vector<OpId>> readers;  // In order.
  std::vector<OpId> overwriter;            // The op that makes the next value of its backing.
};

// For each op, those that must run before it.
using Dependencies = std::vector<std::vector<OpId>>;
Dependencies dependencies(const Program& program, const Flow& flow);

void permute(Program& program, const std::vector<OpId>& order);
// Delays ops until what they need is ready. False, with nothing changed, if there is a cycle.
bool sort_topologically(Program& program);

}  // namespace wherry::plan
