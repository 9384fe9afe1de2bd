#include "core/storage.h"

#include <mutex>

#include "core/tracking/trace.h"

namespace wherry {
namespace {

std::mutex resident_mutex;
Storage* first_resident = nullptr;

}  // namespace

Storage::Storage(const Layout& layout, StorageState state, Identity identity)
    : id_(trace::next_id()),
      bytes_(layout.extent().end),
      shape_(layout.shape),
      identity_(identity),
      dtype_(layout.dtype),
      state_(state) {}

Storage::Storage(const Layout& layout, std::byte* data, std::shared_ptr<void> owner, bool writable)
    : Storage(layout, StorageState::Resident, {.role = Role::Input}) {
  data_ = data;
  owner_ = std::move(owner);
  writable_ = writable;
}

Storage::Storage(const Layout& layout, const std::string& path, int64_t offset)
    : Storage(layout, StorageState::OnDisk, {.role = Role::Parameter}) {
  disk_ = std::make_unique<DiskBlock>(path, offset, bytes_);
  writable_ = false;
}

Storage::~Storage() { drop_memory(); }

void Storage::set_identity(const Identity& identity) {
  identity_ = identity;
  trace::Sink* sink = trace::sink();
  if (sink != nullptr && owns_memory()) sink->renamed(id_, identity_);
}

void Storage::set_role(Role role, Name saved_for) {
  Identity identity = identity_;
  identity.role = role;
  identity.saved_for = saved_for;
  set_identity(identity);
}

void Storage::note_write(Name op) {
  ++version_;
  last_writer_ = op;
}

void Storage::allocate(bool zeroed) {
  block_ = Block(bytes_, zeroed);
  data_ = block_.data();
  state_ = StorageState::Resident;
  {
    const std::scoped_lock lock(resident_mutex);
    previous_ = nullptr;
    next_ = std::exchange(first_resident, this);
    if (next_ != nullptr) next_->previous_ = this;
  }
  if (trace::Sink* sink = trace::sink()) sink->allocated(trace::region_of(*this));
}

void Storage::drop_memory() {
  data_ = nullptr;
  if (!owns_memory()) return;
  {
    const std::scoped_lock lock(resident_mutex);
    (previous_ != nullptr ? previous_->next_ : first_resident) = next_;
    if (next_ != nullptr) next_->previous_ = previous_;
  }
  block_ = Block();
  if (trace::Sink* sink = trace::sink()) sink->freed(id_);
}

void Storage::move_to_disk(const std::shared_ptr<ScratchFolder>& folder) {
  require(!is_shared(), "a tensor that shares its memory with NumPy cannot move to disk");
  auto block = std::make_unique<DiskBlock>(folder, bytes_);
  if (state_ == StorageState::Resident) block->write(0, {data_, static_cast<size_t>(bytes_)});
  drop_memory();
  disk_ = std::move(block);
  state_ = StorageState::OnDisk;
}

void Storage::release(const char* reason) {
  if (is_shared()) return;
  drop_memory();
  disk_.reset();
  release_reason_ = reason;
  state_ = StorageState::Released;
}

void Storage::revive() { state_ = StorageState::Constant; }

void Storage::require_data() const {
  if (state_ == StorageState::Released) fail(ErrorKind::Runtime, "{}", release_reason_);
  require(state_ != StorageState::Pending,
          "this tensor has no values yet: a to_static call, on another thread, is recording it");
}

void Storage::for_each_resident(const std::function<void(const Storage&)>& visit) {
  const std::scoped_lock lock(resident_mutex);
  for (const Storage* storage = first_resident; storage != nullptr; storage = storage->next_) {
    visit(*storage);
  }
}

Pin::Pin(Storage& storage, ByteRange range, Access access) : storage_(&storage), range_(range) {
  storage.require_data();
  if (storage.state_ == StorageState::Constant) {
    storage.allocate(access != Access::Overwrite || range.size() != storage.bytes_);
  }
  if (storage.state_ == StorageState::Resident) {
    data_ = storage.data_ + (range.size() > 0 ? range.begin : 0);
    return;
  }
  // At the same place within a page as on disk, so that the transfer needs no further copy.
  const int64_t lead = range.begin % kDiskAlignment;
  staging_ = Block(lead + range.size());
  data_ = staging_.data() + lead;
  if (trace::Sink* sink = trace::sink()) {
    trace::Region region = trace::region_of(storage);
    region.id = staging_id_ = trace::next_id();
    region.bytes = staging_.bytes();
    sink->allocated(region);
  }
  if (access != Access::Overwrite && range.size() > 0) {
    storage.disk_->read(range.begin, {data_, static_cast<size_t>(range.size())});
  }
}

Pin::~Pin() {
  if (staging_id_ == 0 || staging_.data() == nullptr) return;
  staging_ = Block();
  if (trace::Sink* sink = trace::sink()) sink->freed(staging_id_);
}

void Pin::commit() {
  if (staging_.data() == nullptr || range_.size() == 0) return;
  storage_->disk_->write(range_.begin, {data_, static_cast<size_t>(range_.size())});
}

Export::Export(std::shared_ptr<Storage> storage) : storage_(std::move(storage)) {
  storage_->require_data();
  require(storage_->state_ != StorageState::OnDisk, "a tensor on disk has no memory to share");
  if (storage_->state_ == StorageState::Constant) storage_->allocate(true);
  ++storage_->exports_;
}

Export::~Export() { --storage_->exports_; }

trace::Region trace::region_of(const Storage& storage) {
  return {.id = storage.id(),
          .bytes = storage.bytes(),
          .identity = storage.identity(),
          .shape = storage.shape(),
          .dtype = storage.dtype()};
}

}  // namespace wherry
