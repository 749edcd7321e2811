#include <fcntl.h>
#include <sys/mman.h>

#include <new>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/fence.hpp>

namespace hutch {

Fence::~Fence() {
  if (page_ != nullptr) {
    ::munmap(page_, sizeof(FencePage));
  }
}

Result<void> Fence::raise() {
  const std::scoped_lock lock{raising_};
  if (page_ != nullptr) {
    return {};
  }
  Fd file{::memfd_create("hutch-fence", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!file || ::ftruncate(file.get(), sizeof(FencePage)) != 0) {
    return system_failure(errno, "Cannot make the node's fence");
  }
  void* memory =
      ::mmap(nullptr, sizeof(FencePage), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) {
    return system_failure(errno, "Cannot map the node's fence");
  }
  // The mapping above stays writable, and no other can ever be.
  constexpr int seals = F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
  if (::fcntl(file.get(), F_ADD_SEALS, seals) != 0) {
    auto failure = system_failure(errno, "Cannot seal the node's fence");
    ::munmap(memory, sizeof(FencePage));
    return failure;
  }
  file_ = std::move(file);
  page_ = new (memory) FencePage;
  return {};
}

void Fence::extend(BootTime deadline) {
  if (FencePage* page = page_) {
    auto current = page->deadline.load();
    while (current < deadline && !page->deadline.compare_exchange_weak(current, deadline)) {
    }
  }
}

bool Fence::has_passed() const {
  const FencePage* page = page_;
  return page != nullptr && page->has_passed();
}

}  // namespace hutch
