// The few MPI calls that wherry makes, from a library that is loaded at run time. It may have Open
// MPI's binary interface or MPICH's, so one build works with either, and with neither.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string>

namespace wherry::distributed {

// Any thread may call it. An error inside MPI ends the job, which is MPI's default.
class Mpi {
 public:
  // A handle is a pointer in Open MPI and an int in MPICH. Either fits here, and in a register.
  using Handle = uintptr_t;

  // Starts MPI from the first library that loads. Throws if none does.
  explicit Mpi(std::span<const std::string> libraries);

  int rank() const { return rank_; }
  int size() const { return size_; }

  // The bytes must stay until done() has said so. There are fewer than 2^31.
  Handle send(std::span<const std::byte> bytes, int peer, int tag);
  Handle receive(std::span<std::byte> bytes, int peer, int tag);
  // Makes progress. A finished request becomes zero, which counts as done.
  bool done(Handle& request);

  void finalize();
  [[noreturn]] void abort(int status);

 private:
  template <class... Args>
  auto function(const char* name) const -> int (*)(Args...);

  void* library_ = nullptr;
  Handle world_ = 0;
  Handle byte_ = 0;
  int (*send_)(const void*, int, Handle, int, int, Handle, Handle*) = nullptr;
  int (*receive_)(void*, int, Handle, int, int, Handle, Handle*) = nullptr;
  int (*test_)(Handle*, int*, void*) = nullptr;
  int rank_ = 0;
  int size_ = 1;
  std::mutex mutex_;
};

}  // namespace wherry::distributed
