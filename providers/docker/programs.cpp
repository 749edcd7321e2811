#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/docker/programs.hpp>
#include <hutch/providers/parts/guest/image.hpp>

extern "C" const char hutch_agent_begin[];
extern "C" const char hutch_agent_end[];

namespace hutch::docker {
namespace {

bool add_member(archive* tar, const char* path, mode_t mode, std::string_view content = {}) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry{::archive_entry_new(),
                                                                       ::archive_entry_free};
  ::archive_entry_set_pathname(entry.get(), path + 1);
  ::archive_entry_set_mode(entry.get(), mode);
  ::archive_entry_set_size(entry.get(), std::ssize(content));
  return ::archive_write_header(tar, entry.get()) == ARCHIVE_OK &&
         (content.empty() ||
          ::archive_write_data(tar, content.data(), content.size()) == std::ssize(content));
}

la_ssize_t append(archive* /*tar*/, void* bytes, const void* data, std::size_t size) {
  static_cast<std::string*>(bytes)->append(static_cast<const char*>(data), size);
  return static_cast<la_ssize_t>(size);
}

}  // namespace

Result<std::string> programs_archive(bool with_home) {
  std::string bytes;
  const std::unique_ptr<archive, int (*)(archive*)> owner{::archive_write_new(),
                                                          ::archive_write_free};
  archive* tar = owner.get();
  // The home directory is open to all, since only the image knows its user's number.
  const bool written =
      ::archive_write_set_format_ustar(tar) == ARCHIVE_OK &&
      ::archive_write_open(tar, &bytes, nullptr, append, nullptr) == ARCHIVE_OK &&
      add_member(tar, programs_path, AE_IFDIR | 0555) &&
      add_member(tar, agent_path, AE_IFREG | 0555, {hutch_agent_begin, hutch_agent_end}) &&
      add_member(tar, guest_path, AE_IFREG | 0555, guest::program_bytes()) &&
      (!with_home || add_member(tar, home_path, AE_IFDIR | 0777)) &&
      ::archive_write_close(tar) == ARCHIVE_OK;
  if (!written) {
    return fail(Errc::internal, "Cannot pack the container's agent");
  }
  return bytes;
}

}  // namespace hutch::docker
