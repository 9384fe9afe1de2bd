// An exact search for a packing within a capacity.
//
// Any packing can be let fall until every box rests on another or on the ground, so only those are
// searched, from the bottom up: a box either goes where it would rest now, or must rest on a box
// that is placed later. That, the bound for each section and the split into independent parts are
// ideas of MiniMalloc (github.com/google/minimalloc). A wrong early choice is costly, so the search
// restarts often, each time with another strategy.
#include <algorithm>
#include <limits>
#include <random>
#include <tuple>

#include "plan/pack/pack_problem.h"

namespace wherry::packing {
namespace {

constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

// What is known of a box that is not placed yet.
struct Pending {
  Box box;
  int index = 0;
  int64_t rest = 0;      // The top of the placed boxes under it.
  int64_t lowest = 0;    // No offset below this is possible.
  int64_t refused = -1;  // An offset already tried in vain.

  bool can_rest() const { return lowest == rest && refused != rest; }
};

// Which section to fill next.
enum class Focus : uint8_t { LowestTightest, LowestFavourite, Constrained };

using Part = std::vector<Pending>;

bool same_life(const Box& a, const Box& b) { return a.first == b.first && a.end == b.end; }

// The lists are nearly in order already.
void sort_highest_first(Part& part) {
  for (size_t i = 1; i < part.size(); ++i) {
    const Pending moved = part[i];
    size_t j = i;
    for (; j > 0 && part[j - 1].lowest < moved.lowest; --j) part[j] = part[j - 1];
    part[j] = moved;
  }
}

class Search {
 public:
  Search(const Problem& problem, int64_t capacity, uint64_t seed, Effort& effort, Offsets& offsets)
      : problem_(problem),
        capacity_(capacity),
        effort_(effort),
        offsets_(offsets),
        random_(seed),
        preference_(problem.boxes.size()),
        load_(problem.sections),
        floor_(problem.sections),
        choices_(problem.sections),
        favourite_(problem.sections),
        crossings_(problem.sections + 1),
        overflows_(problem.sections, 1.0) {}

  Outcome run(int64_t steps) {
    stop_ = effort_.left() - steps;
    Part all;
    for (const Box& box : problem_.boxes) all.push_back({box, static_cast<int>(all.size())});
    return solve_parts(std::move(all), 0, problem_.sections, &Search::solve_with_restarts);
  }

 private:
  using Urgency = std::tuple<double, double, double>;
  using Solver = Outcome (Search::*)(Part, int, int);

  static constexpr int64_t kFailuresPerRun = 20;
  static constexpr double kMemory = 0.9;  // The weight of earlier runs' overflows.
  static constexpr int64_t kStepsPerBox = 6;

  bool out_of_steps() const { return effort_.exhausted() || effort_.left() <= stop_; }
  double draw() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

  Outcome solve_with_restarts(Part part, int first, int end) {
    if (part.empty()) return Outcome::Found;
    if (!sections_fit(part, first, end)) return Outcome::Impossible;
    // A box that lives throughout can always go to the bottom, and the rest may then fall apart.
    const auto base = std::ranges::find(part, end - first, [](auto& p) { return p.box.width(); });
    if (base != part.end()) {
      offsets_[base->index] = base->rest;
      part = after_placing(part, *base);
      return solve_parts(std::move(part), first, end, &Search::solve_with_restarts);
    }
    const std::vector<int64_t> load = load_;
    for (uint64_t run = 1; !out_of_steps(); ++run) {
      draw_strategy(part, load);
      // Mostly short runs, and ever longer ones now and then: 1, 2, 1, 4, 1, 2, 1, 8, ...
      failures_left_ = kFailuresPerRun * static_cast<int64_t>(run & (~run + 1));
      const Outcome outcome = solve(part, first, end);
      if (outcome != Outcome::GaveUp) return outcome;
    }
    return Outcome::GaveUp;
  }

  // No one strategy suits every problem.
  void draw_strategy(const Part& part, const std::vector<int64_t>& load) {
    focus_ = static_cast<Focus>(random_() % 3);
    const uint64_t measure = random_();
    const bool by_area = (measure & 1) != 0;
    const bool crowded_first = (measure & 2) != 0;
    const double noise = draw();
    for (const Pending& p : part) {
      const double share = static_cast<double>(p.box.size) / static_cast<double>(capacity_);
      const auto loads = std::span(load).subspan(p.box.first, p.box.width());
      const double life = p.box.width() + share;
      preference_[p.index] = {crowded_first ? std::ranges::max(loads) : 0,
                              (by_area ? life * share : life) * (1 + noise * noise * draw())};
    }
    for (double& count : overflows_) count = 1 + (count - 1) * kMemory;
  }

  Urgency urgency(int section, const Pending& favourite) const {
    const auto slack = static_cast<double>(capacity_ - floor_[section] - load_[section]);
    const auto depth = -static_cast<double>(floor_[section]);
    const double constraint = overflows_[section] / (choices_[section] + (slack > 0 ? 1 : 0));
    const auto [crowding, merit] = preference_[favourite.index];
    switch (focus_) {
      case Focus::LowestTightest:
        return {depth, -slack, 0};
      case Focus::LowestFavourite:
        return {depth, crowding, merit};
      case Focus::Constrained:
        break;
    }
    return {constraint, depth, 0};
  }

  // Boxes that share no time with the others are a problem of their own.
  Outcome solve_parts(Part boxes, int first, int end, Solver solver) {
    std::fill(crossings_.begin() + first, crossings_.begin() + end + 1, 0);
    for (const Pending& p : boxes) {
      ++crossings_[p.box.first];
      --crossings_[p.box.end - 1];
    }
    struct Stretch {
      int first;
      int end;
      double overflows;
    };
    std::vector<Stretch> stretches{{first, end, 0}};
    for (int s = first, open = 0; s < end; ++s) {
      open += crossings_[s];
      stretches.back().overflows = std::max(stretches.back().overflows, overflows_[s]);
      if (open > 0 || s + 1 == end) continue;
      stretches.back().end = s + 1;
      stretches.push_back({s + 1, end, 0});
    }
    if (stretches.size() == 1) return (this->*solver)(std::move(boxes), first, end);

    std::ranges::stable_sort(stretches, std::greater{}, &Stretch::overflows);
    for (const Stretch& stretch : stretches) {
      Part part;
      for (const Pending& p : boxes) {
        if (stretch.first <= p.box.first && p.box.first < stretch.end) part.push_back(p);
      }
      effort_.spend(std::ssize(boxes));
      const Outcome outcome = (this->*solver)(std::move(part), stretch.first, stretch.end);
      if (outcome != Outcome::Found) return outcome;
    }
    return Outcome::Found;
  }

  Outcome solve(Part part, int first, int end) {
    if (part.empty()) return Outcome::Found;
    while (failures_left_ > 0 && !out_of_steps()) {
      if (!lift_waiting(part) || !sections_fit(part, first, end)) {
        --failures_left_;
        return Outcome::Impossible;
      }
      const Pending chosen = part[choose(part, first, end)];
      offsets_[chosen.index] = chosen.rest;
      const Outcome outcome = solve_parts(after_placing(part, chosen), first, end, &Search::solve);
      if (outcome != Outcome::Impossible || chosen.box.width() == end - first) return outcome;
      for (Pending& p : part) {
        const bool twin = same_life(p.box, chosen.box) && p.box.size == chosen.box.size;
        if (twin) p.refused = chosen.rest;
      }
    }
    return Outcome::GaveUp;
  }

  static Part after_placing(const Part& part, const Pending& placed) {
    const int64_t top = placed.rest + placed.box.size;
    Part others;
    others.reserve(part.size());
    for (Pending p : part) {
      if (p.index == placed.index) continue;
      if (p.box.meets(placed.box)) {
        // Two boxes with one life can swap, so one refused below this box is refused on it too.
        if (p.refused == placed.rest && same_life(p.box, placed.box)) p.refused = top;
        p.rest = std::max(p.rest, top);
        p.lowest = std::max(p.lowest, top);
      }
      others.push_back(p);
    }
    return others;
  }

  // A box that cannot rest now will lie on one that is still pending.
  bool lift_waiting(Part& part) {
    int64_t ground = kUnbounded;
    for (const Pending& p : part) {
      if (p.can_rest()) ground = std::min(ground, p.rest);
    }
    if (ground == kUnbounded) return false;
    for (Pending& p : part) {
      if (p.can_rest()) continue;
      int64_t bottom = kUnbounded;
      int64_t top = kUnbounded;
      for (const Pending& other : part) {
        if (other.index == p.index || !other.box.meets(p.box)) continue;
        const int64_t lowest = std::max(other.lowest, ground);
        bottom = std::min(bottom, lowest);
        top = std::min(top, lowest + other.box.size);
      }
      effort_.spend(std::ssize(part));
      // The place that it passed over stays empty, so it could as well have gone there.
      if (bottom >= p.rest + p.box.size) return false;
      p.lowest = std::max({p.lowest, top, p.rest + 1});
    }
    return true;
  }

  // In each section, the boxes that cannot go below some offset must fit above it.
  bool sections_fit(Part& part, int first, int end) {
    sort_highest_first(part);
    std::fill(load_.begin() + first, load_.begin() + end, 0);
    int64_t steps = kStepsPerBox * std::ssize(part);
    for (const Pending& p : part) {
      const int64_t room = capacity_ - p.lowest;
      const int64_t size = p.box.size;
      const int64_t lowest = p.lowest;
      for (int s = p.box.first, last = p.box.end; s < last; ++s) {
        floor_[s] = lowest;
        if ((load_[s] += size) <= room) continue;
        overflows_[s] += 1;
        effort_.spend(steps);
        return false;
      }
      steps += p.box.width() / 2;
    }
    effort_.spend(steps);
    return true;
  }

  // A box may be placed once no other can come to lie under it. The lowest one always may.
  size_t choose(const Part& part, int first, int end) {
    std::fill(choices_.begin() + first, choices_.begin() + end, 0);
    std::fill(favourite_.begin() + first, favourite_.begin() + end, -1);
    for (int i = 0; i < std::ssize(part); ++i) {
      const Pending& p = part[i];
      if (!p.can_rest()) continue;
      const auto floors = std::span(floor_).subspan(p.box.first, p.box.width());
      if (!std::ranges::all_of(floors, [&](int64_t floor) { return floor == p.rest; })) continue;
      for (int s = p.box.first; s < p.box.end; ++s) {
        ++choices_[s];
        int& best = favourite_[s];
        if (best < 0 || preference_[p.index] > preference_[part[best].index]) best = i;
      }
    }
    int chosen = -1;
    Urgency most;
    for (int s = first; s < end; ++s) {
      if (choices_[s] == 0) continue;
      const auto here = urgency(s, part[favourite_[s]]);
      if (chosen < 0 || here > most) {
        most = here;
        chosen = favourite_[s];
      }
    }
    return chosen;
  }

  const Problem& problem_;
  int64_t capacity_;
  Effort& effort_;
  Offsets& offsets_;
  std::mt19937_64 random_;
  int64_t stop_ = 0;
  int64_t failures_left_ = 0;
  Focus focus_ = Focus::LowestTightest;
  std::vector<std::pair<int64_t, double>> preference_;  // For each box; the highest goes first.
  // For each section. All but the last are rewritten at every step.
  std::vector<int64_t> load_;
  std::vector<int64_t> floor_;
  std::vector<int> choices_;
  std::vector<int> favourite_;
  std::vector<int> crossings_;
  std::vector<double> overflows_;
};

}  // namespace

Outcome search(const Problem& problem, int64_t capacity, int64_t steps, uint64_t attempt,
               Effort& effort, Offsets& offsets) {
  offsets.assign(problem.boxes.size(), 0);
  return Search(problem, capacity, attempt, effort, offsets).run(steps);
}

}  // namespace wherry::packing
