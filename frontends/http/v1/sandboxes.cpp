#include <nlohmann/json.hpp>

#include <hutch/frontends/http/ports.hpp>
#include <hutch/frontends/http/v1/call.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::http::v1 {
namespace {

ExpiryAction read_action(Fields& fields, std::string_view name, ExpiryAction otherwise) {
  const auto text = fields.text(name);
  const auto action = text ? parse_expiry_action(*text) : otherwise;
  if (!action) {
    fields.reject(name, "pause, stop or destroy");
  }
  return action.value_or(otherwise);
}

Expiry read_expiry(Fields& fields) {
  return {.idle = fields.milliseconds("idle_ms"),
          .on_idle = read_action(fields, "on_idle", Expiry{}.on_idle),
          .lifetime = fields.milliseconds("lifetime_ms"),
          .on_lifetime = read_action(fields, "on_lifetime", Expiry{}.on_lifetime)};
}

Limits read_limits(Fields& fields) {
  return {.memory = fields.integer("memory", 1),
          .pids = fields.integer("pids", 1, std::numeric_limits<std::uint32_t>::max()),
          .cpus = fields.positive_number("cpus"),
          .disk = fields.integer("disk", 1)};
}

Result<SessionOptions> read_session(Fields& fields) {
  auto limits = fields.object("limits");
  auto expiry = fields.object("expiry");
  SessionOptions session{.metadata = fields.text_map("metadata"),
                         .profile = fields.text("profile").value_or(""),
                         .template_name = fields.text("template").value_or(""),
                         .limits = limits ? read_limits(*limits) : Limits{},
                         .allow = fields.texts("allow"),
                         .env = fields.text_map("env"),
                         .checkpoint = fields.text("checkpoint").value_or(""),
                         .expiry = expiry ? read_expiry(*expiry) : Expiry{}};
  HUTCH_TRY(fields.check());
  return session;
}

Reply describe(Sandbox sandbox) {
  HUTCH_AWAIT_LET(info, sandbox.info_async());
  co_return ok(info);
}

Reply list_sandboxes(Call call) {
  HUTCH_AWAIT_LET(sandboxes, call.context.runtime.list_async());
  co_return ok("sandboxes", sandboxes);
}

Reply open(Call call) {
  HUTCH_AWAIT_LET(fields, call.body());
  HUTCH_CO_LET(session, read_session(fields));
  HUTCH_AWAIT_LET(sandbox, call.open(std::move(session)));
  co_return co_await describe(sandbox);
}

Reply sandbox_info(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  co_return co_await describe(sandbox);
}

// If the client leaves, a start that has begun goes on, and `replaced` is kept for the next caller.
Reply start(Call call) {
  HUTCH_AWAIT_LET(fields, call.body());
  HUTCH_CO_LET(session, read_session(fields));
  HUTCH_AWAIT_LET(sandbox, call.open(std::move(session)));
  HUTCH_AWAIT_LET(started, sandbox.start_async(call.until_left()));
  auto asking = sandbox.info_async();
  const auto info = co_await std::move(asking);
  if (!info && started.replaced) {
    co_return Failure{caused_by(
        Errc::files_lost, "The sandbox started with older files or none, and then failed to answer",
        info.error())};
  }
  HUTCH_CO_TRY(info);
  co_return ok(start_json(*info, started));
}

Reply stop(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT(sandbox.stop_async());
  co_return co_await describe(sandbox);
}

Reply pause(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT(sandbox.pause_async());
  co_return co_await describe(sandbox);
}

Reply destroy(Call call) {
  HUTCH_CO_LET(force, call.flag("force"));
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT(sandbox.destroy_async({.force = force}));
  Json json{{"uid", sandbox.uid()}, {"session", sandbox.session()}, {"status", "destroyed"}};
  co_return ok(json);
}

Reply set_lifetime(Call call) {
  HUTCH_AWAIT_LET(fields, call.body());
  fields.require_even_if_null("lifetime_ms");
  const auto lifetime = fields.milliseconds("lifetime_ms");
  const auto action = read_action(fields, "on_lifetime", Expiry{}.on_lifetime);
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT(sandbox.set_lifetime_async(lifetime, action));
  co_return co_await describe(sandbox);
}

Reply narrow_network(Call call) {
  HUTCH_AWAIT_LET(fields, call.body());
  fields.require_even_if_null("allow");
  const auto allow = fields.texts("allow");
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT_LET(info, sandbox.info_async());
  // The sandbox would keep a denied host closed without a word.
  if (const auto* profile = call.options.profiles.find(info.profile)) {
    HUTCH_CO_TRY(narrow(*profile, {.id = info.session, .allow = allow}));
  }
  HUTCH_AWAIT(sandbox.narrow_network_async(allow));
  co_return co_await describe(sandbox);
}

Reply get_env(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT_LET(env, sandbox.get_env_async());
  co_return ok("env", env);
}

Reply update_env(Call call) {
  HUTCH_AWAIT_LET(fields, call.body());
  const auto update = [set = fields.text_map("set"), unset = fields.texts("unset")](Env& env) {
    for (const auto& name : unset.value_or(std::vector<std::string>{})) {
      env.erase(name);
    }
    for (const auto& [name, value] : set) {
      env[name] = value;
    }
  };
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT(sandbox.set_env_async(update));
  HUTCH_AWAIT_LET(env, sandbox.get_env_async());
  co_return ok("env", env);
}

Reply instructions(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT_LET(text, sandbox.instructions_async());
  co_return ok("instructions", text);
}

Reply config(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT_LET(toml, sandbox.raw_config_async());
  co_return ok("toml", toml ? Json(*toml) : Json());
}

Reply tokens(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  const auto& access = call.context.access;
  Json json{{"uid", sandbox.uid()},
            {"token", access.sandbox_token(sandbox.uid())},
            {"port_token", access.port_token(sandbox.uid())}};
  co_return ok(json);
}

Reply port(Call call) {
  HUTCH_CO_LET(number, call.number("port", 65535));
  if (number == 0) {
    co_return fail(Errc::invalid_argument, "There is no port 0");
  }
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT_LET(info, sandbox.info_async());
  if (info.status == Status::destroyed) {
    co_return fail(Errc::destroyed, "A destroyed sandbox has no ports");
  }
  if (!info.capabilities.networking) {
    co_return unsupported("networking");
  }
  co_return ok("url", port_url(call.context, info, static_cast<std::uint16_t>(*number)));
}

}  // namespace

std::vector<Operation> sandbox_operations() {
  using enum Audience;
  return {
      {"GET", "/v1/sandboxes", key, list_sandboxes},
      {"PUT", "/v1/sandboxes/{name}", key, open},
      {"GET", "/v1/sandboxes/{name}", token, sandbox_info},
      {"DELETE", "/v1/sandboxes/{name}", key, destroy, {"force"}},
      {"POST", "/v1/sandboxes/{name}/start", key, start, {"wake"}},
      {"POST", "/v1/sandboxes/{name}/stop", key, stop},
      {"POST", "/v1/sandboxes/{name}/pause", key, pause},
      {"PUT", "/v1/sandboxes/{name}/lifetime", key, set_lifetime},
      {"PUT", "/v1/sandboxes/{name}/network", key, narrow_network},
      {"GET", "/v1/sandboxes/{name}/env", token, get_env},
      {"PATCH", "/v1/sandboxes/{name}/env", token, update_env},
      {"GET", "/v1/sandboxes/{name}/instructions", token, instructions},
      {"GET", "/v1/sandboxes/{name}/config", key, config},
      {"GET", "/v1/sandboxes/{name}/tokens", key, tokens},
      {"GET", "/v1/sandboxes/{name}/ports/{port}", token, port},
  };
}

}  // namespace hutch::http::v1
