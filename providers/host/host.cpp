#include <hutch/messages/fail.hpp>
#include <hutch/providers/host/host.hpp>
#include <hutch/providers/parts/guest/guest.hpp>
#include <hutch/providers/parts/limits/limited_commands.hpp>
#include <hutch/providers/parts/sandbox_directory.hpp>
#include <hutch/providers/services.hpp>

namespace hutch {
namespace {

constexpr std::string_view provider_name = "host";

constexpr std::string_view instructions =
    "Commands run directly on the host machine, as the user of the program that started them, with "
    "no isolation: they can read and change that user's files, see its processes and use its "
    "network. $HOME is a directory of this session's own, which is kept until the session is "
    "destroyed. Take care with anything outside it and the working directory.";

class HostProvider final : public Provider {
 public:
  explicit HostProvider(HostOptions options) : options_(std::move(options)) {}

  ProviderInfo describe() const override {
    return {.name = std::string{provider_name},
            .id = options_.id,
            .capabilities = {.commands = true,
                             .processes = true,
                             .terminals = true,
                             .files = true,
                             .pause = true,
                             .networking = true,
                             .users = true},
            .working_directory = options_.working_directory,
            .instructions = std::string{instructions}};
  }

  Result<bool> find(const Step& step) override { return directory(step).exists(); }

  Result<Connection> connect(const Step& step) override {
    HUTCH_TRY(validate(options_.env));
    HUTCH_TRY(stop(step));
    HUTCH_LET(home, directory(step).folder("home"));
    HUTCH_LET(working_directory, working_directory_for(home));
    Env env = options_.env;
    env.insert({{"HOME", home},
                {"LANG", "C.UTF-8"},
                {"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}});
    HUTCH_LET(started, guest::Guest::start_unconfined(
                           step, {.env = std::move(env), .working_directory = working_directory}));
    guest_ = std::move(started);
    Connection connection = guest_->connection();
    connection.commands = limited_commands(std::move(connection.commands),
                                           step.services.shared<HostMemory>().oom_kills);
    return connection;
  }

  Result<Connection> create(const Step& step) override { return directory(step).create_for(*this); }

  Result<void> stop(const Step& step) override {
    if (guest_) {
      HUTCH_TRY(guest_->stop(step.stop));
      guest_.reset();
    }
    return {};
  }

  Result<void> destroy(const Step& step) override {
    HUTCH_TRY(stop(step));
    return directory(step).destroy();
  }

  Result<void> pause(const Step& step) override {
    return guest_ ? guest_->link()->pause(step.stop) : Result<void>{};
  }

  Result<void> resume(const Step& step) override {
    return guest_ ? guest_->link()->resume(step.stop) : Result<void>{};
  }

  std::shared_ptr<Provider> clone() const override { return host_sandbox(options_); }

 private:
  static SandboxDirectory directory(const Step& step) { return {step, provider_name}; }

  // A relative path is resolved against this program's current directory.
  Result<std::string> working_directory_for(const std::filesystem::path& home) const {
    if (options_.working_directory.find('\0') != std::string::npos) {
      return fail(Errc::invalid_argument, "The working directory contains a NUL byte");
    }
    std::error_code error;
    const auto path = options_.working_directory.empty()
                          ? home
                          : std::filesystem::absolute(options_.working_directory, error);
    if (error) {
      return system_failure(error.value(), "Cannot resolve the working directory");
    }
    return path.string();
  }

  const HostOptions options_;
  std::unique_ptr<guest::Guest> guest_;
};

}  // namespace

std::shared_ptr<Provider> host_sandbox(HostOptions options) {
  return std::make_shared<HostProvider>(std::move(options));
}

}  // namespace hutch
