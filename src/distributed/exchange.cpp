#include "distributed/exchange.h"

#include <cmath>
#include <thread>

#include "core/error.h"
#include "core/system/interrupt.h"

namespace wherry::distributed {
namespace {

constexpr int kStatementTag = 0;
constexpr int kDataTag = 1;
constexpr int64_t kMessageBytes = 1 << 20;
constexpr std::string_view kLeaving = "has ended";

// The message of a rank's cell that starts `done` bytes in.
template <class Byte>
std::span<Byte> message(Byte* all, Cells cells, int rank, int64_t done) {
  const int64_t size = std::clamp<int64_t>(cells.size(rank) - done, 0, kMessageBytes);
  return size == 0 ? std::span<Byte>() : std::span<Byte>(all + cells.begin(rank) + done, size);
}

}  // namespace

Exchange::Exchange(Mpi& mpi, double timeout_seconds)
    : mpi_(mpi),
      timeout_seconds_(timeout_seconds),
      statements_(mpi.size()),
      inbox_(kMessageBytes) {}

void Exchange::require_sound() const {
  require(!broken_, "an earlier collective was interrupted or timed out, so no more can run");
}

void Exchange::wait(Mpi::Handle& request, int peer, double seconds) {
  using Seconds = std::chrono::duration<double>;
  const auto start = std::chrono::steady_clock::now();
  broken_ = true;  // Stays if anything below throws, since the message is then still under way.
  while (!mpi_.done(request)) {
    const Seconds waited = std::chrono::steady_clock::now() - start;
    require(waited.count() < seconds, "rank {} did not take part within {:g} s", peer, seconds);
    // Sleeping leaves the core to the computation, or to the rank that is awaited.
    if (waited > Seconds(50e-6)) std::this_thread::sleep_for(std::min(waited / 16, Seconds(1e-3)));
    if (waited > Seconds(0.05) && !in_background) poll_interrupt();
  }
  broken_ = false;
}

int Exchange::dissenter(std::string_view what, double seconds) {
  require_sound();
  Statement& own = statements_[mpi_.rank()] = {};
  what.copy(own.data(), own.size() - 1);
  std::vector<std::pair<Mpi::Handle, int>> requests;
  for (int peer = 0; peer < mpi_.size(); ++peer) {
    if (peer == mpi_.rank()) continue;
    const auto theirs = std::as_writable_bytes(std::span(statements_[peer]));
    requests.emplace_back(mpi_.receive(theirs, peer, kStatementTag), peer);
    requests.emplace_back(mpi_.send(std::as_bytes(std::span(own)), peer, kStatementTag), peer);
  }
  for (auto& [request, peer] : requests) wait(request, peer, seconds);
  for (int peer = 0; peer < mpi_.size(); ++peer) {
    if (statements_[peer] != own) return peer;
  }
  return -1;
}

void Exchange::agree(std::string_view what) {
  const int peer = dissenter(fmt::format("calls {}", what), timeout_seconds_);
  if (peer < 0) return;
  fail(ErrorKind::Runtime,
       "every rank must call the same collectives in the same order, but rank {} calls {}, and "
       "rank {} {}",
       mpi_.rank(), what, peer, statements_[peer].data());
}

void Exchange::leave() {
  while (dissenter(kLeaving, HUGE_VAL) >= 0) {
  }
}

void Exchange::swap(std::span<const std::byte> out, int to, std::span<std::byte> in, int from) {
  Mpi::Handle receiving = in.empty() ? 0 : mpi_.receive(in, from, kDataTag);
  Mpi::Handle sending = out.empty() ? 0 : mpi_.send(out, to, kDataTag);
  wait(receiving, from, timeout_seconds_);
  wait(sending, to, timeout_seconds_);
  bytes_sent_ += std::ssize(out);
}

void Exchange::reduce(const std::byte* all, Cells cells, std::byte* own, const Merge& merge) {
  const int rank = mpi_.rank(), size = mpi_.size();
  for (int shift = 1; shift < size; ++shift) {
    const int to = (rank + shift) % size, from = (rank + size - shift) % size;
    for (int64_t done = 0; done < cells.cell_bytes; done += kMessageBytes) {
      const auto in = std::span(inbox_).first(message(all, cells, rank, done).size());
      swap(message(all, cells, to, done), to, in, from);
      if (!in.empty()) merge(own + done, in.data(), std::ssize(in));
    }
  }
}

void Exchange::gather(std::byte* all, Cells cells) {
  const int rank = mpi_.rank(), size = mpi_.size();
  for (int shift = 1; shift < size; ++shift) {
    const int to = (rank + shift) % size, from = (rank + size - shift) % size;
    for (int64_t done = 0; done < cells.cell_bytes; done += kMessageBytes) {
      swap(message(all, cells, rank, done), to, message(all, cells, from, done), from);
    }
  }
}

// The root deals the cells out and the ranks then gather them, so no link carries more than twice
// the bytes, however many ranks there are.
void Exchange::broadcast(std::byte* all, Cells cells, int root) {
  for (int peer = 0; peer < mpi_.size(); ++peer) {
    if (peer == root) continue;
    for (int64_t done = 0; done < cells.size(peer); done += kMessageBytes) {
      if (mpi_.rank() == root) swap(message(all, cells, peer, done), peer, {}, peer);
      if (mpi_.rank() == peer) swap({}, root, message(all, cells, peer, done), root);
    }
  }
  gather(all, cells);
}

}  // namespace wherry::distributed
