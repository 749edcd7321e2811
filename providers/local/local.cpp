#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <stop_token>
#include <string>
#include <tuple>
#include <vector>

#include <fmt/core.h>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/providers/local/bubblewrap.hpp>
#include <hutch/providers/local/local.hpp>
#include <hutch/providers/local/system_root.hpp>
#include <hutch/providers/parts/file_service/server/pending_file.hpp>
#include <hutch/providers/parts/guest/guest.hpp>
#include <hutch/providers/parts/limits/host_memory.hpp>
#include <hutch/providers/parts/limits/limiter.hpp>
#include <hutch/providers/parts/limits/process_cap.hpp>
#include <hutch/providers/parts/mounts/mounts.hpp>
#include <hutch/providers/parts/network/loopback.hpp>
#include <hutch/providers/parts/network/proxy.hpp>
#include <hutch/providers/parts/sandbox_directory.hpp>
#include <hutch/providers/parts/screen/x11.hpp>
#include <hutch/storage/tree_walk.hpp>

namespace hutch::local {
namespace {

std::string listed(const std::vector<std::string>& items) {
  std::string text;
  for (const auto& item : items) {
    text += (text.empty() ? "" : ", ") + item;
  }
  return text;
}

std::string on_files(const LocalOptions& options) {
  if (!options.template_name.empty()) {
    return fmt::format(
        "Commands run in an isolated Linux sandbox made from the template \"{}\". Changes to its "
        "files are private to this sandbox and are kept when it stops; processes are not. It has "
        "one user and no privileges on the host.",
        options.template_name);
  }
  return "Commands run in an isolated Linux sandbox, as the unprivileged user \"user\", without "
         "sudo. The system's programs are installed read-only. /home/user and /tmp are writable, "
         "and are kept when the sandbox stops; processes are not. Where pip and npm are present, "
         "`pip install` and `npm install -g` install under /home/user/.local, which is on PATH.";
}

std::string on_network(const LocalOptions& options) {
  if (options.allow.empty()) {
    return " There is no network access beyond the sandbox's own localhost. Only whoever runs the "
           "sandbox can allow a host, as with --allow HOST.";
  }
  return fmt::format(
      " Beyond the sandbox's own localhost, the network is reachable only through the HTTP proxy "
      "that the proxy variables name. At most these hosts are allowed (* is any public host): {}.",
      listed(options.allow));
}

std::string on_screen(const LocalOptions& options) {
  if (!options.computer) {
    return "";
  }
  return fmt::format(
      " It has a screen of {}x{} pixels, on which graphical programs appear when you start them in "
      "the background. Unless you start a window manager, keys go to the window under the pointer.",
      options.screen.width, options.screen.height);
}

std::string on_limits(const Limits& limits) {
  std::vector<std::string> items;
  if (limits.memory) {
    items.push_back(format_size(*limits.memory) + " of memory");
  }
  if (limits.pids) {
    items.push_back(fmt::format("{} processes and threads", *limits.pids));
  }
  if (limits.cpus) {
    items.push_back(fmt::format("{} CPU cores", *limits.cpus));
  }
  if (limits.disk) {
    items.push_back(format_size(*limits.disk) + " of disk");
  }
  return items.empty() ? "" : fmt::format(" Limits: {}.", listed(items));
}

/// The prompt text that describes a sandbox with these options.
std::string instructions_for(const LocalOptions& options) {
  const auto directory = options.working_directory.empty()
                             ? ""
                             : fmt::format(" Commands start in {}.", options.working_directory);
  return on_files(options) + directory + on_network(options) + on_screen(options) +
         on_limits(options.limits);
}

// A SIGKILL can leave a file operation's temporary name in a sandbox's tree. A mark beside the tree
// shows that a run did not end in order, so that no write and no other start pays for a search.

using storage::TreeEntry;

std::filesystem::path mark_of(const std::filesystem::path& tree) {
  return tree.parent_path() / "running";
}

bool is_temporary(std::string_view name) {
  const std::string_view prefix = file_server::temporary_prefix;
  return name.starts_with(prefix) && name.size() > prefix.size() &&
         name.find_first_not_of("0123456789", prefix.size()) == std::string_view::npos;
}

class Sweeper final : public storage::TreeVisitor {
 public:
  Result<void> enter(const TreeEntry& directory) override {
    depth_ += is_leftover(directory) ? 1 : 0;
    return {};
  }

  Result<void> leave(const TreeEntry& directory) override {
    if (depth_ > 0) {
      --depth_;
      ::unlinkat(directory.parent, directory.name, AT_REMOVEDIR);
    }
    return {};
  }

  Result<void> visit(const TreeEntry& entry) override {
    if (is_leftover(entry)) {
      ::unlinkat(entry.parent, entry.name, 0);
    }
    return {};
  }

 private:
  bool is_leftover(const TreeEntry& entry) const { return depth_ > 0 || is_temporary(entry.name); }

  /// How far the walk is within a temporary directory.
  std::size_t depth_ = 0;
};

/// Sets the mark. If it is there already, first removes what the last run left.
/// A failure to mark or to remove does not keep the sandbox from starting.
void begin_run(const std::filesystem::path& tree, const std::stop_token& stop) {
  if (::mknod(mark_of(tree).c_str(), S_IFREG | 0600, 0) != 0 && errno == EEXIST) {
    Sweeper sweeper;
    std::ignore = walk_tree(tree, sweeper, {.stop = stop});
  }
}

void end_run(const std::filesystem::path& tree) {
  ::unlink(mark_of(tree).c_str());
}

constexpr std::string_view provider_name = "local";

Env default_environment(const TemplateInfo* image) {
  const std::string home = image != nullptr ? image->user.home : home_directory;
  const std::string user = image != nullptr ? image->user.name : user_name;
  Env env = image != nullptr ? image->env : Env{{"NPM_CONFIG_PREFIX", home + "/.local"}};
  env.insert({{"HOME", home},
              {"USER", user},
              {"LOGNAME", user},
              {"LANG", "C.UTF-8"},
              {"PATH", home + "/.local/bin:" + system_path},
              // Where it cannot write to the system's packages, pip then installs under home.
              {"PIP_BREAK_SYSTEM_PACKAGES", "1"}});
  return env;
}

class LocalProvider final : public Provider {
 public:
  explicit LocalProvider(LocalOptions options) : options_(std::move(options)) {}

  ProviderInfo describe() const override {
    const bool known = options_.template_name.empty();
    return {.name = std::string{provider_name},
            .id = options_.id,
            .capabilities = {.commands = true,
                             .processes = true,
                             .terminals = true,
                             .files = true,
                             .mounts = true,
                             .checkpoints = true,
                             .pause = true,
                             .networking = true,
                             .computer = options_.computer},
            .working_directory = known ? working_directory(nullptr) : options_.working_directory,
            .instructions = instructions_for(options_),
            .template_name = options_.template_name,
            .mounts = options_.mounts,
            .limits = options_.limits,
            .narrows_network = true,
            .allow = options_.allow};
  }

  Result<bool> find(const Step& step) override { return directory(step).exists(); }

  Result<Connection> connect(const Step& step) override {
    HUTCH_TRY(check_options());
    HUTCH_TRY(stop(step));
    HUTCH_TRY(hold_image());
    auto connection = bring_up(step);
    if (!connection) {
      (void)stop(step);
    }
    return connection;
  }

  Result<Connection> create(const Step& step) override { return directory(step).create_for(*this); }

  Result<void> stop(const Step& step) override {
    if (const auto proxy = std::exchange(proxy_, nullptr)) {
      proxy->close();
    }
    if (guest_) {
      HUTCH_TRY(guest_->stop(step.stop));
      if (!guest_->link()->was_lost()) {
        end_run(directory(step).tree());
      }
      guest_.reset();
    }
    if (limiter_) {
      HUTCH_TRY(limiter_->release());
      limiter_.reset();
    }
    return {};
  }

  Result<void> destroy(const Step& step) override {
    HUTCH_TRY(stop(step));
    HUTCH_TRY(directory(step).destroy());
    image_.reset();
    return {};
  }

  Result<void> pause(const Step& step) override {
    return guest_ ? guest_->link()->pause(step.stop) : Result<void>{};
  }

  Result<void> resume(const Step& step) override {
    return guest_ ? guest_->link()->resume(step.stop) : Result<void>{};
  }

  Result<void> save(const Step& step, const std::filesystem::path& target) override {
    return directory(step).save(target);
  }

  Result<void> restore(const Step& step, const SavedTree& tree) override {
    HUTCH_TRY(hold_image());
    return directory(step).restore(tree);
  }

  std::shared_ptr<Provider> clone() const override { return local_sandbox(options_); }

 private:
  static SandboxDirectory directory(const Step& step) {
    return {step, provider_name, sandbox_owner()};
  }

  std::string working_directory(const TemplateInfo* image) const {
    return guest::resolve_directory(image != nullptr ? image->working_directory : home_directory,
                                    options_.working_directory);
  }

  Result<void> check_options() const {
    if (options_.working_directory.find('\0') != std::string::npos) {
      return fail(Errc::invalid_argument, "The working directory contains a NUL byte");
    }
    if (options_.shared_memory == 0U) {
      return fail(Errc::invalid_argument, "The size of /dev/shm must be more than zero");
    }
    HUTCH_TRY(validate(proxy_options()));
    HUTCH_TRY(validate(options_.screen));
    return validate(options_.env);
  }

  Result<void> hold_image() {
    if (!image_ && !options_.template_name.empty()) {
      HUTCH_LET(image, hold_template(options_.template_directory, options_.template_name));
      image_ = image;
    }
    return {};
  }

  ProxyOptions proxy_options() const {
    return {.allow = options_.allow, .upstream = options_.upstream_proxy};
  }

  Env environment() const {
    Env env = options_.env;
    if (!options_.allow.empty()) {
      env.merge(proxy_environment(options_.allow, host_name));
    }
    if (options_.computer) {
      env.merge(x11::environment());
    }
    env.merge(default_environment(image_.get()));
    return env;
  }

  Result<Connection> bring_up(const Step& step) {
    begin_run(directory(step).tree(), step.stop);
    HUTCH_LET(limiter, Limiter::create(step.services,
                                       {.limits = options_.limits, .cgroup = options_.cgroup}));
    limiter_ = limiter;
    HUTCH_TRY(start_guest(step));
    Connection connection = guest_->connection();
    HUTCH_LET(mounts, attach_mounts(step, mount_site()));
    connection.mounts = std::move(mounts);
    // A template has its own working directory, unless the private /tmp hides it.
    if (!options_.working_directory.empty() || connection.working_directory.starts_with("/tmp/")) {
      // The working directory is made after the mounts, as it may lie in one. If it cannot be made,
      // each command says so.
      (void)connection.files->make_directory(connection.working_directory, step.stop);
    }
    if (!options_.allow.empty()) {
      HUTCH_TRY(open_network(step));
      connection.egress = proxy_;
    }
    if (options_.computer) {
      // The desktop takes the commands before the limiter wraps them, because the limiter measures
      // the disk for as long as a command runs.
      HUTCH_LET(desktop, open_desktop(step, connection));
      connection.desktop = desktop;
    }
    Fd proc{::open(fmt::format("/proc/{}/root/proc", guest_->pid()).c_str(), O_PATH | O_CLOEXEC)};
    HUTCH_TRY(limiter_->govern(connection,
                               {.proc = std::move(proc),
                                .tree = directory(step).tree(),
                                .kill_processes = [link = guest_->link()] { link->kill_all(); }}));
    return connection;
  }

  MountSite mount_site() const {
    MountSite site{.guest = guest_->pid(), .template_directory = options_.template_directory};
    if (!image_) {
      site.shown.assign(system_directories.begin(), system_directories.end());
    }
    return site;
  }

  // Files in /dev/shm hold memory that no kill frees, so they must leave room for `rm` to run,
  // even when several sandboxes have filled theirs.
  std::uint64_t shared_memory(const Step& step) const {
    const auto host = step.services.shared<HostMemory>().size;
    return options_.shared_memory.value_or(
        std::min(options_.limits.memory.value_or(host) / 2, host / 16));
  }

  Result<void> start_guest(const Step& step) {
    HUTCH_LET(wrapper, bubblewrap(step.services, options_.bubblewrap, directory(step), image_.get(),
                                  shared_memory(step)));
    guest::GuestOptions options{
        .wrapper = std::move(wrapper),
        .commands = {.env = environment(),
                     .working_directory = working_directory(image_.get()),
                     .owner = sandbox_owner(),
                     .max_file_size = std::bind_front(&Limiter::file_size_limit, limiter_)},
        // The kernel counts them in the sandbox's user namespace, so this needs no cgroup.
        .max_processes = std::uint64_t{process_cap} + options_.limits.pids.value_or(0),
        .cgroups = limiter_->groups().entrances};
    HUTCH_LET(started, guest::Guest::start(step, std::move(options)));
    guest_ = std::move(started);
    return {};
  }

  Result<void> open_network(const Step& step) {
    HUTCH_LET(socket, guest_->link()->open_tcp_socket(AF_INET, step.stop));
    HUTCH_LET(listener, listen_on_loopback(std::move(socket), proxy_port));
    auto options = proxy_options();
    options.narrowed = step.allow;
    options.dial = guest_->dialer();
    options.session = step.id;
    HUTCH_LET(proxy, start_proxy(step.services, std::move(listener), std::move(options)));
    proxy_ = proxy;
    return {};
  }

  Result<std::shared_ptr<Desktop>> open_desktop(const Step& step,
                                                const Connection& connection) const {
    return x11::open_desktop(
        step.services,
        {.commands = connection.commands,
         .files = connection.files,
         .open_socket = std::bind_front(&guest::GuestLink::open_tcp_socket, guest_->link()),
         .screen = options_.screen},
        step.stop);
  }

  const LocalOptions options_;
  /// Held from the first start or restore until destroy, so that the template cannot be removed.
  std::shared_ptr<const TemplateInfo> image_;
  // These three last from a start to the next stop.
  std::shared_ptr<Limiter> limiter_;
  std::unique_ptr<guest::Guest> guest_;
  std::shared_ptr<Proxy> proxy_;
};

}  // namespace
}  // namespace hutch::local

namespace hutch {

std::shared_ptr<Provider> local_sandbox(LocalOptions options) {
  return std::make_shared<local::LocalProvider>(std::move(options));
}

}  // namespace hutch
