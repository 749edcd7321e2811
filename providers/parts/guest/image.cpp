#include <fcntl.h>
#include <sys/mman.h>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/guest/image.hpp>

extern "C" const char hutch_guest_begin[];
extern "C" const char hutch_guest_end[];

namespace hutch::guest {
namespace {

// MFD_EXEC, which Linux knows from 6.3 on.
constexpr unsigned executable_flag = 0x10;

}  // namespace

std::string_view program_bytes() {
  return {hutch_guest_begin, hutch_guest_end};
}

Result<Fd> sealed_file(const char* name, std::string_view bytes, bool executable) {
  constexpr unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  Fd file{::memfd_create(name, flags | (executable ? executable_flag : 0))};
  if (!file && errno == EINVAL) {
    file.reset(::memfd_create(name, flags));
  }
  if (!file && errno == EACCES) {
    return fail(Errc::isolation_unavailable,
                "This system forbids executable memory files, which the guest runs from; set the "
                "sysctl vm.memfd_noexec to 1 or 0");
  }
  while (file && !bytes.empty()) {
    const auto size =
        retry_interrupted([&] { return ::write(file.get(), bytes.data(), bytes.size()); });
    if (size < 0) {
      return system_failure(errno, "Cannot fill a memory file");
    }
    bytes.remove_prefix(size);
  }
  constexpr int seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
  if (!file || ::fcntl(file.get(), F_ADD_SEALS, seals) != 0) {
    return system_failure(errno, "Cannot make a memory file");
  }
  return file;
}

}  // namespace hutch::guest
