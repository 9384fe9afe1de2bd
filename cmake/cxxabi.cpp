// The one function that a oneDNN built by GCC 14 needs and older versions of libstdc++ lack.
#include <cxxabi.h>

#include <exception>

extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  // Catching it first lets the terminate handler print what was thrown.
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
