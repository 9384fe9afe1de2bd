#include "profiler/footprint.h"

#include <cstdlib>
#include <fstream>
#include <string>

#include "profiler/log.h"

namespace wherry::profiler {

Footprint measure_footprint() {
  Footprint footprint{.logs = Chunk::total_bytes()};
  std::ifstream maps("/proc/self/smaps");
  int64_t resident = 0;
  int64_t anonymous = 0;
  const auto bytes_in = [](const std::string& line) {
    return std::strtoll(&line[line.find(':') + 1], nullptr, 10) * 1024;
  };
  for (std::string line; std::getline(maps, line);) {
    if (line.starts_with("Rss:")) {
      resident = bytes_in(line);
    } else if (line.starts_with("Anonymous:")) {
      anonymous = bytes_in(line);
    } else if (line.starts_with("VmFlags:") && line.find(" dd") == std::string::npos) {
      footprint.heap += anonymous;
      footprint.files += resident - anonymous;
    }
  }
  return footprint;
}

}  // namespace wherry::profiler
