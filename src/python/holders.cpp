#include "python/holders.h"

#include <fmt/format.h>

#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "core/storage.h"

namespace wherry::python {
namespace {

struct NotedView {
  std::weak_ptr<TensorImpl> view;
  Name op;
  Name source;
};

std::vector<NotedView> views;  // Oldest first. The GIL guards it.

void drop_dead_views() {
  std::erase_if(views, [](const NotedView& noted) { return noted.view.expired(); });
}

}  // namespace

void note_view(const Tensor& view, Name op) {
  const Role role = view.storage()->identity().role;
  if (role != Role::Activation && role != Role::Saved) return;
  if (views.size() == views.capacity()) {
    drop_dead_views();
    views.reserve(2 * views.size());
  }
  views.push_back({view.impl(), op, current_source()});
}

void name_holders() {
  drop_dead_views();
  std::unordered_set<uint64_t> named;
  for (auto noted = views.rbegin(); noted != views.rend(); ++noted) {
    const std::shared_ptr<TensorImpl> view = noted->view.lock();
    if (!view || view->storage->identity().role != Role::Activation) continue;
    if (!named.insert(view->storage->id()).second) continue;
    const std::string holder =
        fmt::format("{} at {}", to_string(noted->op), to_string(noted->source));
    view->storage->set_role(Role::Activation, intern(holder));
  }
}

void forget_views() { views = {}; }

}  // namespace wherry::python
