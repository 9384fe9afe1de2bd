// Ends the job when a rank freezes or its host drops off the network, which MPI does not notice.
#pragma once

#include <condition_variable>
#include <thread>

#include "distributed/mpi.h"

namespace wherry::distributed {

// Each rank sends beats to the next from a thread of its own, so a long step is not silence.
class Heartbeat {
 public:
  Heartbeat(Mpi& mpi, double silence_seconds);
  // Every rank must call it. It returns once the last beat has arrived.
  void stop();

 private:
  void run();

  Mpi& mpi_;
  double silence_seconds_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace wherry::distributed
