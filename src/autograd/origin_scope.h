#pragma once

#include <utility>

#include "core/tracking/identity.h"

namespace wherry::autograd {

// The ops within its scope are reported as coming from `origin`.
class OriginScope {
 public:
  explicit OriginScope(const Origin& origin) : before_(std::exchange(thread_origin(), origin)) {}
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope() { thread_origin() = before_; }

 private:
  Origin before_;
};

}  // namespace wherry::autograd
