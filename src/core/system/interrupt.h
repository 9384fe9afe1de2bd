// Lets the front end stop long work: Python checks for Ctrl-C here, and lets other threads run.
#pragma once

namespace wherry {

// Call between ops, on the thread that the user called from. Throws whatever the hook throws.
void poll_interrupt();
void set_interrupt_hook(void (*hook)());

}  // namespace wherry
