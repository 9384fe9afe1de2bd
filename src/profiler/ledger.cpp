#include "profiler/ledger.h"

#include "core/allocator.h"

namespace wherry::profiler {
namespace {

int64_t bytes_in_heap(const trace::Region& region) {
  return region.arena_offset < 0 && region.bytes < kLargeBlockBytes ? region.bytes : 0;
}

}  // namespace

size_t Ledger::ByIdentity::operator()(const Identity& identity) const {
  auto hash = static_cast<size_t>(identity.role);
  for (const Name name : {identity.op, identity.source, identity.module, identity.saved_for}) {
    hash = hash * 1'000'003 + name.id;
  }
  return hash;
}

bool Ledger::ByIdentity::operator()(const Identity& a, const Identity& b) const {
  return a.op == b.op && a.source == b.source && a.module == b.module &&
         a.saved_for == b.saved_for && a.role == b.role;
}

void Ledger::enter(Entry& entry) {
  entry.epoch = epoch_;
  entry.trend = &trends_[entry.region.identity];
  entry.trend->now.bytes += entry.region.bytes;
  ++entry.trend->now.tensors;
  small_bytes_ += bytes_in_heap(entry.region);
}

void Ledger::leave(Entry& entry) {
  if (entry.epoch < epoch_) peak_.tensors.push_back(entry.region);
  entry.trend->now.bytes -= entry.region.bytes;
  --entry.trend->now.tensors;
  small_bytes_ -= bytes_in_heap(entry.region);
}

void Ledger::add(const trace::Region& region, int64_t time) {
  const auto [found, is_new] = live_.try_emplace(region.id, Entry{region});
  if (is_new) enter(found->second);
  note_totals(time);
}

std::optional<trace::Region> Ledger::remove(uint64_t id) {
  auto node = live_.extract(id);
  if (!node) return std::nullopt;
  leave(node.mapped());
  return node.mapped().region;
}

const trace::Region* Ledger::rename(uint64_t id, const Identity& identity) {
  const auto found = live_.find(id);
  if (found == live_.end()) return nullptr;
  Entry& entry = found->second;
  if (ByIdentity{}(entry.region.identity, identity)) return nullptr;
  leave(entry);
  entry.region.identity = identity;
  enter(entry);
  return &entry.region;
}

void Ledger::note_totals(int64_t time) {
  const int64_t allocated = memory::allocated();
  const int64_t reserved = memory::reserved();
  reserved_peak_ = std::max(reserved_peak_, reserved);
  // Of equal peaks the last is kept: by then the program has warmed up.
  if (allocated < peak_.allocated) return;
  ++epoch_;
  measured_ = false;
  peak_.time = time;
  peak_.allocated = allocated;
  peak_.arena_gaps = memory::arena_gaps();
  peak_.cached = reserved - allocated - peak_.arena_gaps;
  peak_.tensors.clear();
}

void Ledger::set_footprint(const Footprint& footprint) {
  peak_.footprint = footprint;
  peak_.footprint.heap = std::max<int64_t>(footprint.heap - small_bytes_, 0);
  measured_ = true;
}

Peak Ledger::peak() const {
  Peak peak = peak_;
  for (const auto& [id, entry] : live_) {
    if (entry.epoch < epoch_) peak.tensors.push_back(entry.region);
  }
  int64_t unnamed = peak.allocated;
  for (const trace::Region& region : peak.tensors) unnamed -= region.bytes;
  // Blocks that were made without a word to the sink, or before it was attached.
  if (unnamed > 0) {
    peak.tensors.push_back(
        {.bytes = unnamed, .identity = {.role = Role::Scratch}, .shape = {unnamed}});
  }
  return peak;
}

void Ledger::end_step() {
  for (auto& [identity, trend] : trends_) {
    if (steps_ == 0) {
      trend.first = trend.now;
    } else if (trend.now.bytes > trend.last.bytes) {
      ++trend.rises;
      trend.last_rise = steps_;
    } else if (trend.now.bytes < trend.last.bytes) {
      ++trend.falls;
    }
    trend.last = trend.now;
  }
  ++steps_;
}

std::vector<Growth> Ledger::growth() const {
  const int64_t compared = steps_ - 1;
  std::vector<Growth> growth;
  for (const auto& [identity, trend] : trends_) {
    // One rise is a thing made late, and rises that have ended are a cache that has filled.
    const bool steady =
        trend.rises >= std::min<int64_t>(compared, 2) && trend.rises > 3 * trend.falls;
    const bool lasting = 2 * trend.last_rise > compared;
    const int64_t gain = trend.last.bytes - trend.first.bytes;
    if (steady && lasting && gain > 0) {
      growth.push_back({identity, gain, trend.last.tensors - trend.first.tensors, compared});
    }
  }
  return growth;
}

}  // namespace wherry::profiler
