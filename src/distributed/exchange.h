// Collectives made of messages between pairs of ranks. MPI's own allocate buffers that no budget
// could count, have no 16-bit floats, and do not notice when ranks disagree.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <string_view>
#include <vector>

#include "distributed/mpi.h"

namespace wherry::distributed {

// A run of bytes that is cut into a cell for each rank. The last cells may be short or empty.
struct Cells {
  int64_t bytes = 0;
  int64_t cell_bytes = 0;

  int64_t begin(int rank) const { return std::min(rank * cell_bytes, bytes); }
  int64_t size(int rank) const { return begin(rank + 1) - begin(rank); }
};

// Merges `bytes` of `from` into `total`.
using Merge = std::function<void(std::byte* total, const std::byte* from, int64_t bytes)>;

// For one thread at a time. A wait that times out or is interrupted throws, and leaves it broken.
class Exchange {
 public:
  Exchange(Mpi& mpi, double timeout_seconds);

  // Begins a collective. Unless all ranks say the same, all of them throw.
  void agree(std::string_view what);
  // Waits, for as long as it takes, until every rank has come here.
  void leave();

  // Merges the other ranks' copies of this rank's cell of `all` into `own`.
  void reduce(const std::byte* all, Cells cells, std::byte* own, const Merge& merge);
  // Fills each other rank's cell with what that rank holds there.
  void gather(std::byte* all, Cells cells);
  void broadcast(std::byte* all, Cells cells, int root);

  bool broken() const { return broken_; }
  int64_t bytes_sent() const { return bytes_sent_; }

 private:
  using Statement = std::array<char, 96>;

  // The first rank that says something else, or -1.
  int dissenter(std::string_view what, double seconds);
  void swap(std::span<const std::byte> out, int to, std::span<std::byte> in, int from);
  void wait(Mpi::Handle& request, int peer, double seconds);
  void require_sound() const;

  Mpi& mpi_;
  double timeout_seconds_;
  std::vector<Statement> statements_;
  std::vector<std::byte> inbox_;
  std::atomic<bool> broken_ = false;
  std::atomic<int64_t> bytes_sent_ = 0;
};

// Set on a thread that must not call the front end's interrupt hook.
inline thread_local bool in_background = false;

}  // namespace wherry::distributed
