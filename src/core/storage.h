// The bytes behind tensors, wherever they are.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/allocator.h"
#include "core/layout.h"
#include "core/system/disk.h"
#include "core/tracking/identity.h"

namespace wherry {

enum class StorageState : uint8_t {
  Resident,
  Constant,  // Zeros that nobody has touched, and that take no memory.
  Pending,   // Recorded, not computed.
  OnDisk,
  Released,
};

enum class Access : uint8_t {
  Read,
  Write,
  Overwrite,  // Every byte of the range will be written, so the old ones need not be fetched.
};

class Storage {
 public:
  // A Constant or Pending storage for the extent of `layout`, which reports will show.
  Storage(const Layout& layout, StorageState state, Identity identity);
  // Memory that `owner` keeps alive, and that others may change at any time.
  Storage(const Layout& layout, std::byte* data, std::shared_ptr<void> owner, bool writable);
  // Read-only bytes that stay in an existing file, from `offset` on.
  Storage(const Layout& layout, const std::string& path, int64_t offset);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  uint64_t id() const { return id_; }  // Never used twice.
  int64_t bytes() const { return bytes_; }
  StorageState state() const { return state_; }
  const Dims& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  // Whether wherry allocated the bytes and counts them.
  bool owns_memory() const { return block_.data() != nullptr; }
  // Whether NumPy or a DLPack peer can see the bytes. Then they never move and are never reused.
  bool is_shared() const { return owner_ != nullptr || exports_ > 0; }
  bool is_writable() const { return writable_; }

  const Identity& identity() const { return identity_; }
  void set_identity(const Identity& identity);
  void set_role(Role role, Name saved_for = {});

  // Counts writes, so that autograd can tell when what it saved has changed.
  uint64_t version() const { return version_; }
  Name last_writer() const { return last_writer_; }
  void note_write(Name op);
  void restore_version(uint64_t version) { version_ = version; }

  // Gives a Constant or Pending storage memory of its own.
  void allocate(bool zeroed);
  // From now on the bytes live in `folder`. Takes a Resident, Constant or Pending storage.
  void move_to_disk(const std::shared_ptr<ScratchFolder>& folder);
  DiskBlock* disk() const { return disk_.get(); }  // Null unless OnDisk.
  // Drops the bytes. Later reads throw `reason`, which must be a literal.
  void release(const char* reason);
  const char* release_reason() const { return release_reason_; }
  // Makes a Released storage Constant.
  void revive();
  // Throws, with the reason, if the storage is Pending or Released.
  void require_data() const;

  // Visits every storage that owns memory. `visit` must not make or free storages.
  static void for_each_resident(const std::function<void(const Storage&)>& visit);

 private:
  friend class Pin;
  friend class Export;
  void drop_memory();

  uint64_t id_;
  int64_t bytes_;
  uint64_t version_ = 0;
  std::byte* data_ = nullptr;
  Block block_;
  std::shared_ptr<void> owner_;
  std::unique_ptr<DiskBlock> disk_;
  const char* release_reason_ = "";
  Storage* previous_ = nullptr;  // The list that for_each_resident() walks.
  Storage* next_ = nullptr;
  Dims shape_;
  Identity identity_;
  Name last_writer_;
  int exports_ = 0;
  DType dtype_;
  StorageState state_;
  bool writable_ = true;
};

// The only way to a storage's bytes. A Constant storage becomes Resident; a range on disk is read
// into a buffer, which commit() writes back.
class Pin {
 public:
  Pin(Storage& storage, ByteRange range, Access access);
  Pin(Pin&&) noexcept = default;
  Pin& operator=(Pin&&) noexcept = default;
  ~Pin();
  std::byte* data() const { return data_; }  // The first byte of the range.
  void commit();                             // Call after writing.

 private:
  Storage* storage_;
  ByteRange range_;
  Block staging_;
  uint64_t staging_id_ = 0;  // As the profiler knows it.
  std::byte* data_ = nullptr;
};

// Keeps a storage alive, resident and in place while another library holds a pointer into it.
class Export {
 public:
  explicit Export(std::shared_ptr<Storage> storage);
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;
  ~Export();
  std::byte* data() const { return storage_->data_; }

 private:
  std::shared_ptr<Storage> storage_;
};

}  // namespace wherry
