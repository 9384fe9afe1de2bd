// Plans a recorded program, checks it against the budget, and runs it.
#pragma once

#include <memory>
#include <span>

#include "core/storage.h"
#include "graph/graph.h"
#include "plan/ir/options.h"

namespace wherry::runtime {

// Where a buffer lives: one for each buffer of the graph, with no storage for Internal ones.
// An Escaping buffer's storage is Pending. An External one's is Resident, Constant or OnDisk.
struct Binding {
  std::shared_ptr<Storage> storage;
  int64_t offset = 0;  // The byte of the storage at which the buffer starts.
};

class BudgetError : public Error {
 public:
  BudgetError(std::string message, int64_t minimum_bytes)
      : Error(ErrorKind::Runtime, std::move(message)), minimum_bytes_(minimum_bytes) {}
  int64_t minimum_bytes() const { return minimum_bytes_; }

 private:
  int64_t minimum_bytes_;
};

// A plan, with what it will cost in this process as it is now.
struct Prepared;

// Looks the graph up by structure, and plans it if it is new. Changes no tensor.
// Throws BudgetError if no plan fits, and ErrorKind::OS if the disk is too small.
std::shared_ptr<Prepared> prepare(const graph::Graph& graph, std::span<const Binding> bindings,
                                  const plan::Options& options);

// Runs the plan with this record's scalars and storages. If it throws, `wrote_externals` says
// whether any External buffer had been changed by then.
void execute(const Prepared& prepared, const graph::Graph& graph, std::span<const Binding> bindings,
             bool& wrote_externals);

// Gives back the arena that plans share. The next call takes a new one.
void release_arena();
void clear_plans();
int64_t plans_made();  // Since the process began. A cache hit makes none.

}  // namespace wherry::runtime
