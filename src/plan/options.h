// What the user asks of a plan.
#pragma once

#include <cstdint>
#include <string>

namespace wherry::plan {

struct Passes {
  bool fuse = true;
  bool order = true;
  bool recompute = true;
  bool spill = true;
  bool reuse = true;
  bool pack = true;
};

struct Options {
  int64_t budget = 0;   // Of the whole process; 0 for none.
  std::string offload;  // A folder for spilling; empty for none.
  int threads = 1;
  Passes passes;
  bool verify = false;  // Check the program after every pass, and the finished plan.
};

}  // namespace wherry::plan
