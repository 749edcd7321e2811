#include <hutch/embed/open_stream.hpp>
#include <hutch/embed/sandbox.hpp>

namespace hutch {
namespace {

using detail::call;
using detail::in_turn;
using detail::mapping;

auto as_sandbox(const detail::TargetPtr& source) {
  return mapping([link = source->link](SandboxRef ref) {
    return Sandbox{std::make_shared<const detail::Target>(detail::Target{link, std::move(ref)})};
  });
}

}  // namespace

const std::string& Sandbox::session() const {
  return target_->ref.session;
}

const std::string& Sandbox::uid() const {
  return target_->ref.uid;
}

Capabilities Sandbox::capabilities() const {
  return target_->ref.capabilities;
}

Pending<StartResult> Sandbox::start_async(const CallOptions& options) const {
  return call(target_, request::Start{}, in_turn(options));
}

Pending<void> Sandbox::ensure_running_async(const CallOptions& options) const {
  return call<void>(target_, request::Start{.fail_if_replaced = true}, in_turn(options),
                    mapping([](const StartResult& /*started*/) {}));
}

Pending<void> Sandbox::pause_async() const {
  return call(target_, request::Pause{}, in_turn());
}

Pending<void> Sandbox::stop_async() const {
  return call(target_, request::Stop{}, in_turn());
}

Pending<void> Sandbox::destroy_async(DestroyOptions options) const {
  return call(target_, request::Destroy{options.force}, {.queued = !options.force});
}

Pending<void> Sandbox::set_lifetime_async(std::optional<Duration> lifetime,
                                          ExpiryAction action) const {
  return call(target_, request::SetLifetime{lifetime, action});
}

Pending<std::vector<ProcessInfo>> Sandbox::processes_async() const {
  return call(target_, request::ListProcesses{});
}

Pending<Env> Sandbox::get_env_async() const {
  return call<Env>(target_, request::GetEnv{}, {},
                   mapping([](EnvOverlay overlay) { return std::move(overlay.env); }));
}

Pending<MountChange> Sandbox::add_mount_async(Mount mount) const {
  return call(target_, request::AddMount{std::move(mount)});
}

Pending<MountChange> Sandbox::remove_mount_async(std::string guest_path) const {
  return call(target_, request::RemoveMount{std::move(guest_path)});
}

Pending<SnapshotResult> Sandbox::snapshot_async(std::string name,
                                                const CallOptions& options) const {
  return call(target_, request::Snapshot{std::move(name)}, in_turn(options));
}

Pending<void> Sandbox::restore_async(std::string checkpoint, const CallOptions& options) const {
  return call(target_, request::Restore{std::move(checkpoint)}, in_turn(options));
}

Pending<Sandbox> Sandbox::clone_async(std::string session) const {
  return call<Sandbox>(target_, request::Clone{std::move(session)}, {}, as_sandbox(target_));
}

Pending<Sandbox> Sandbox::fork_async(std::string session, const CallOptions& options) const {
  return call<Sandbox>(target_, request::Fork{std::move(session)}, in_turn(options),
                       as_sandbox(target_));
}

Pending<Stream> Sandbox::connect_async(std::uint16_t port, const CallOptions& options) const {
  return detail::open_stream<Stream>(target_, request::OpenPort{port}, options);
}

Pending<std::string> Sandbox::port_url_async(std::uint16_t port, const CallOptions& options) const {
  return call(target_, request::GetPortUrl{port}, in_turn(options));
}

Pending<void> Sandbox::narrow_network_async(std::optional<HostRules> allow) const {
  return call(target_, request::NarrowNetwork{std::move(allow)}, in_turn());
}

Pending<Status> Sandbox::status_async() const {
  return call(target_, request::GetStatus{});
}

Pending<bool> Sandbox::is_ready_async() const {
  return call<bool>(target_, request::GetStatus{}, {},
                    mapping([](Status status) { return status == Status::running; }));
}

Pending<SandboxInfo> Sandbox::info_async() const {
  return call(target_, request::GetInfo{});
}

Pending<std::string> Sandbox::instructions_async() const {
  return call(target_, request::GetInstructions{});
}

Pending<std::optional<std::string>> Sandbox::raw_config_async() const {
  return call<std::optional<std::string>>(
      target_, request::GetRawConfig{}, {},
      mapping([](RawConfig config) { return std::move(config.text); }));
}

}  // namespace hutch
