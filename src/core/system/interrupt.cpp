#include "core/system/interrupt.h"

namespace wherry {
namespace {
void (*interrupt_hook)() = nullptr;
}

void poll_interrupt() {
  if (interrupt_hook != nullptr) interrupt_hook();
}

void set_interrupt_hook(void (*hook)()) { interrupt_hook = hook; }

}  // namespace wherry
