#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <array>
#include <string_view>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/local/system_root.hpp>

namespace hutch::local {
namespace {

namespace fs = std::filesystem;

struct TextFile {
  const char* name = nullptr;
  std::string_view text{};
};

constexpr std::array<TextFile, 5> written_files{{
    {"passwd",
     "root:x:0:0:root:/root:/bin/sh\n"
     "user:x:1000:1000:user:/home/user:/bin/bash\n"
     "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
    {"group", "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n"},
    {"hosts", "127.0.0.1 localhost sandbox\n::1 localhost ip6-localhost ip6-loopback\n"},
    {"nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"},
    // A repository in a mount may seem to belong to someone else.
    {"gitconfig", "[safe]\n\tdirectory = *\n"},
}};

// These describe the installed system and hold nothing private. The rest of /etc may.
constexpr std::array copied_files{"ld.so.cache", "protocols", "services"};
constexpr std::array bound_folders{"alternatives",
                                   "ssl/certs",
                                   "pki/tls/certs",
                                   "pki/ca-trust/extracted",
                                   "ca-certificates/extracted",
                                   "fonts"};

Failure etc_failure() {
  return system_failure(errno, "Cannot build the sandboxes' /etc");
}

// Modes are set outright, whatever the host program's umask.
Result<Fd> make_file(const fs::path& path) {
  Fd file{::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)};
  if (!file || ::fchmod(file.get(), 0644) != 0) {
    return etc_failure();
  }
  return file;
}

Result<void> make_folders(fs::path path, const fs::path& below) {
  for (const auto& name : below) {
    path /= name;
    if ((::mkdir(path.c_str(), 0755) != 0 && errno != EEXIST) || ::chmod(path.c_str(), 0755) != 0) {
      return etc_failure();
    }
  }
  return {};
}

Result<void> write_file(const fs::path& etc, const TextFile& content) {
  HUTCH_LET(file, make_file(etc / content.name));
  errno = ENOSPC;  // What a short write means.
  if (::write(file.get(), content.text.data(), content.text.size()) != std::ssize(content.text)) {
    return etc_failure();
  }
  return {};
}

Result<void> copy_from_host(const fs::path& etc, const char* name) {
  const Fd source{::open((fs::path{"/etc"} / name).c_str(), O_RDONLY | O_CLOEXEC)};
  if (!source) {
    return errno == ENOENT || errno == EACCES ? Result<void>{} : etc_failure();
  }
  HUTCH_LET(file, make_file(etc / name));
  ssize_t size = 0;
  do {
    size = ::sendfile(file.get(), source.get(), nullptr, std::size_t{1} << 30);
  } while (size > 0);
  return size == 0 ? Result<void>{} : etc_failure();
}

// The folders of the host's /etc to bind, by their paths from there.
std::vector<std::string> find_bound_folders() {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const char* name : bound_folders) {
    if (fs::is_directory(fs::path{"/etc"} / name, ignored)) {
      names.emplace_back(name);
    }
  }
  // Debian's Java does not start without its own.
  for (const auto& runtime : fs::directory_iterator{"/usr/lib/jvm", ignored}) {
    const std::string name = runtime.path().filename();
    const auto folder = name.substr(0, name.rfind('-'));
    if (folder.ends_with("-openjdk") && fs::is_directory("/etc/" + folder, ignored)) {
      names.push_back(folder);
    }
  }
  return names;
}

Result<void> build_etc(const fs::path& etc, const std::vector<std::string>& folders) {
  for (const auto& file : written_files) {
    HUTCH_TRY(write_file(etc, file));
  }
  for (const char* name : copied_files) {
    HUTCH_TRY(copy_from_host(etc, name));
  }
  for (const auto& name : folders) {
    HUTCH_TRY(make_folders(etc, name));
  }
  if (::symlink("../usr/lib/os-release", (etc / "os-release").c_str()) != 0 ||
      ::symlink("../proc/self/mounts", (etc / "mtab").c_str()) != 0 ||
      ::chmod(etc.c_str(), 0755) != 0) {
    return etc_failure();
  }
  return {};
}

std::vector<std::string> find_system_directories() {
  std::vector<std::string> arguments;
  for (const char* path : system_directories) {
    std::error_code error;
    if (const auto target = fs::read_symlink(path, error); !error) {
      arguments.insert(arguments.end(), {"--symlink", target, path});
    } else if (fs::is_directory(path, error)) {
      arguments.insert(arguments.end(), {"--ro-bind", path, path});
    }
  }
  return arguments;
}

}  // namespace

Result<std::filesystem::path> SystemRoot::etc() {
  const std::scoped_lock lock{mutex_};
  if (!etc_) {
    HUTCH_LET(scratch, state_.scratch());
    system_arguments_ = find_system_directories();
    bound_in_etc_ = find_bound_folders();
    HUTCH_TRY(build_etc(scratch->path(), bound_in_etc_));
    etc_ = scratch;
  }
  return etc_->path();
}

Result<std::vector<std::string>> SystemRoot::arguments(Stage& stage) {
  HUTCH_LET(path, etc());
  auto arguments = system_arguments_;
  const fs::path staged = stage.add(path);
  arguments.insert(arguments.end(), {"--ro-bind", staged, "/etc"});
  for (const auto& name : bound_in_etc_) {
    if (const auto folder = "/etc/" + name; !stage.nest(folder, staged / name)) {
      arguments.insert(arguments.end(), {"--ro-bind-try", folder, folder});
    }
  }
  return arguments;
}

}  // namespace hutch::local
