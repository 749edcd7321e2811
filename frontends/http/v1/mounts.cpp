#include <algorithm>

#include <nlohmann/json.hpp>

#include <hutch/frontends/http/v1/call.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::http::v1 {
namespace {

std::vector<MountGrant> grants_for(const ApiOptions& options, const SandboxInfo& sandbox) {
  auto grants = options.mountable;
  if (const auto* profile = options.profiles.find(sandbox.profile)) {
    for (const auto& mount : profile->mounts) {
      grants.push_back({mount.host, mount.read_only});
    }
  }
  return grants;
}

/// Only the very directory is granted, and none beneath it: a sandbox that can write there could
/// put a symlink in its place.
Result<void> check_granted(const std::vector<MountGrant>& grants, const Mount& mount) {
  const auto directory = [](const std::string& path) {
    return std::string_view{path}.substr(0, path.find_last_not_of('/') + 1);
  };
  const bool granted = std::any_of(grants.begin(), grants.end(), [&](const MountGrant& grant) {
    return directory(grant.host) == directory(mount.host) && (mount.read_only || !grant.read_only);
  });
  if (!granted) {
    return fail(Errc::permission_denied,
                "Clients may not mount '{}'{}. The operator can permit it with "
                "`hutch serve --mountable DIR[:ro]`",
                mount.host, mount.read_only ? "" : " for writing");
  }
  return {};
}

Reply add_mount(Call call) {
  HUTCH_AWAIT_LET(fields, call.body());
  Mount mount;
  mount.host = fields.required_text("host");
  mount.guest = fields.required_text("guest");
  mount.read_only = fields.flag("read_only").value_or(false);
  HUTCH_CO_TRY(fields.check());
  HUTCH_CO_TRY(validate(mount));
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT_LET(info, sandbox.info_async());
  HUTCH_CO_TRY(check_granted(grants_for(call.options, info), mount));
  HUTCH_AWAIT_LET(change, sandbox.add_mount_async(mount));
  co_return ok(change);
}

Reply remove_mount(Call call) {
  HUTCH_CO_LET(guest, call.required("guest"));
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT_LET(change, sandbox.remove_mount_async(guest));
  co_return ok(change);
}

constexpr Parameter guest_parameter{"guest", "string", "The mount's path in the sandbox", true};

}  // namespace

std::vector<Operation> mount_operations() {
  using enum Audience;
  using namespace schema;
  return {
      {.route = {"POST", "/v1/sandboxes/{name}/mounts", key, add_mount},
       .id = "addMount",
       .summary = "Mount a host directory that the operator has granted",
       .body = closed_object()
                   .required("host", text())
                   .required("guest", text())
                   .optional("read_only", boolean()),
       .reply = of<MountChange>()},
      {.route = {"DELETE", "/v1/sandboxes/{name}/mounts", key, remove_mount},
       .id = "removeMount",
       .summary = "Remove a mount",
       .query = {guest_parameter},
       .reply = of<MountChange>()},
  };
}

}  // namespace hutch::http::v1
