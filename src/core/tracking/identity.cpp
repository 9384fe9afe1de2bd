#include "core/tracking/identity.h"

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>

namespace wherry {
namespace {

struct NameTable {
  std::mutex mutex;
  std::deque<std::string> texts{""};  // A deque, so that views of its strings stay valid.
  std::unordered_map<std::string_view, uint32_t> ids{{"", 0}};
};

// Never destroyed: tensors may outlive static destructors.
NameTable& names() {
  static auto* table = new NameTable;
  return *table;
}

std::atomic<int> origin_users{0};
Name (*source_finder)() = nullptr;

}  // namespace

Name intern(std::string_view text) {
  NameTable& table = names();
  const std::scoped_lock lock(table.mutex);
  if (const auto found = table.ids.find(text); found != table.ids.end()) return {found->second};
  const auto id = static_cast<uint32_t>(table.texts.size());
  table.ids.emplace(table.texts.emplace_back(text), id);
  return {id};
}

std::string_view to_string(Name name) {
  NameTable& table = names();
  const std::scoped_lock lock(table.mutex);
  return table.texts.at(name.id);
}

std::string_view to_string(Role role) {
  constexpr std::array<std::string_view, 8> kNames{"activation", "input",    "parameter",
                                                   "buffer",     "gradient", "optimizer state",
                                                   "saved",      "scratch"};
  return kNames.at(static_cast<size_t>(role));
}

Origin& thread_origin() {
  thread_local Origin origin;
  return origin;
}

Origin current_origin() {
  Origin origin = thread_origin();
  origin.precision = matmul_precision;
  if (!origin.source && origins_wanted()) origin.source = current_source();
  return origin;
}

Name current_source() { return source_finder == nullptr ? Name{} : source_finder(); }

bool origins_wanted() { return origin_users.load(std::memory_order_relaxed) > 0; }
void want_origins(bool wanted) { origin_users += wanted ? 1 : -1; }
void set_source_finder(Name (*finder)()) { source_finder = finder; }

}  // namespace wherry
