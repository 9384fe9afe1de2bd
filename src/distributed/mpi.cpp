#include "distributed/mpi.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "core/error.h"

namespace wherry::distributed {
namespace {

constexpr int kThreadSerialized = 2;
constexpr Mpi::Handle kMpichWorld = 0x44000000;
constexpr Mpi::Handle kMpichByte = 0x4c00010d;

}  // namespace

template <class... Args>
auto Mpi::function(const char* name) const -> int (*)(Args...) {
  void* address = dlsym(library_, name);
  require(address != nullptr, "the library is not MPI: it has no {}", name);
  return reinterpret_cast<int (*)(Args...)>(address);
}

Mpi::Mpi(std::span<const std::string> libraries) {
  std::string problems;
  for (const std::string& name : libraries) {
    // Open MPI's plug-ins look its symbols up globally.
    library_ = dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL);
    if (library_ != nullptr) break;
    problems += fmt::format("\n  {}", dlerror());
  }
  require(library_ != nullptr,
          "several processes need MPI, and no library for it was found. Install it (apt install "
          "openmpi-bin, or conda install -c conda-forge openmpi), or name its libmpi in "
          "WHERRY_MPI_LIBRARY.{}",
          problems);
  send_ = function<const void*, int, Handle, int, int, Handle, Handle*>("MPI_Isend");
  receive_ = function<void*, int, Handle, int, int, Handle, Handle*>("MPI_Irecv");
  test_ = function<Handle*, int*, void*>("MPI_Test");
  world_ = reinterpret_cast<Handle>(dlsym(library_, "ompi_mpi_comm_world"));
  byte_ = reinterpret_cast<Handle>(dlsym(library_, "ompi_mpi_byte"));
  if (world_ == 0) {
    world_ = kMpichWorld;
    byte_ = kMpichByte;
  }

  int started = 0;
  function<int*>("MPI_Initialized")(&started);
  require(started == 0, "MPI has been started in this process before, and it starts only once");
  int threading = 0;
  const int status = function<int*, char***, int, int*>("MPI_Init_thread")(
      nullptr, nullptr, kThreadSerialized, &threading);
  require(status == 0, "MPI failed to start, with error {}", status);
  require(threading >= kThreadSerialized, "this MPI library was built without support for threads");
  function<Handle, int*>("MPI_Comm_rank")(world_, &rank_);
  function<Handle, int*>("MPI_Comm_size")(world_, &size_);
}

Mpi::Handle Mpi::send(std::span<const std::byte> bytes, int peer, int tag) {
  const std::scoped_lock lock(mutex_);
  Handle request = 0;
  send_(bytes.data(), static_cast<int>(bytes.size()), byte_, peer, tag, world_, &request);
  return request;
}

Mpi::Handle Mpi::receive(std::span<std::byte> bytes, int peer, int tag) {
  const std::scoped_lock lock(mutex_);
  Handle request = 0;
  receive_(bytes.data(), static_cast<int>(bytes.size()), byte_, peer, tag, world_, &request);
  return request;
}

bool Mpi::done(Handle& request) {
  if (request == 0) return true;
  const std::scoped_lock lock(mutex_);
  std::array<int64_t, 8> status{};  // Larger than either MPI_Status.
  int finished = 0;
  test_(&request, &finished, status.data());
  if (finished != 0) request = 0;
  return finished != 0;
}

void Mpi::finalize() {
  const std::scoped_lock lock(mutex_);
  function<>("MPI_Finalize")();
}

void Mpi::abort(int status) {
  mutex_.lock();
  function<Handle, int>("MPI_Abort")(world_, status);
  std::_Exit(status);
}

}  // namespace wherry::distributed
