#include "distributed/heartbeat.h"

#include <fmt/core.h>

namespace wherry::distributed {
namespace {

constexpr int kTag = 2;
constexpr double kBeatSeconds = 0.25;
constexpr double kStoppingSeconds = 0.001;
constexpr std::byte kLast{1};

}  // namespace

Heartbeat::Heartbeat(Mpi& mpi, double silence_seconds)
    : mpi_(mpi), silence_seconds_(silence_seconds), thread_([this] { run(); }) {}

void Heartbeat::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Heartbeat::run() {
  const int next = (mpi_.rank() + 1) % mpi_.size();
  const int previous = (mpi_.rank() + mpi_.size() - 1) % mpi_.size();
  std::byte said{}, heard{};
  Mpi::Handle saying = 0, hearing = mpi_.receive({&heard, 1}, previous, kTag);
  // Pauses are added up, not read from the clock, so that suspending the whole job does not end it.
  double silence = 0;
  for (std::unique_lock lock(mutex_);;) {
    if (mpi_.done(saying) && said != kLast) {
      said = stopping_ ? kLast : std::byte{};
      saying = mpi_.send({&said, 1}, next, kTag);
    }
    while (hearing != 0 && mpi_.done(hearing)) {
      silence = 0;
      if (heard != kLast) hearing = mpi_.receive({&heard, 1}, previous, kTag);
    }
    if (hearing == 0 && said == kLast && mpi_.done(saying)) return;
    if (hearing != 0 && silence > silence_seconds_) {
      fmt::print(stderr,
                 "wherry: error: rank {} has been silent for {:g} s: it has died or is stopped, or "
                 "its host cannot be reached\n",
                 previous, silence_seconds_);
      mpi_.abort(1);
    }
    const double pause = stopping_ ? kStoppingSeconds : kBeatSeconds;
    wake_.wait_for(lock, std::chrono::duration<double>(pause));
    silence += pause;
  }
}

}  // namespace wherry::distributed
