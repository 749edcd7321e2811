#include <nlohmann/json.hpp>

#include <hutch/frontends/http/ports.hpp>
#include <hutch/frontends/http/v1/call.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::http::v1 {

struct DestroyReply {
  std::string uid{};
  std::string session{};
  std::string status{};

  static constexpr void json_fields(auto field) {
    field("uid", &DestroyReply::uid);
    field("session", &DestroyReply::session);
    field("status", &DestroyReply::status);
  }
};

struct TokensReply {
  std::string uid{};
  std::string token{};
  std::string port_token{};

  static constexpr void json_fields(auto field) {
    field("uid", &TokensReply::uid);
    field("token", &TokensReply::token);
    field("port_token", &TokensReply::port_token);
  }
};

namespace {

ExpiryAction read_action(const JsonReader& fields, std::string_view name, ExpiryAction otherwise) {
  const auto text = fields.optional_text(name);
  const auto action = text ? parse_expiry_action(*text) : otherwise;
  if (!action) {
    fields.reject(name, "pause, stop or destroy");
  }
  return action.value_or(otherwise);
}

Expiry read_expiry(const JsonReader& fields) {
  return {.idle = fields.milliseconds("idle_ms"),
          .on_idle = read_action(fields, "on_idle", Expiry{}.on_idle),
          .lifetime = fields.milliseconds("lifetime_ms"),
          .on_lifetime = read_action(fields, "on_lifetime", Expiry{}.on_lifetime)};
}

Limits read_limits(const JsonReader& fields) {
  return {.memory = fields.integer("memory", 1),
          .pids = fields.integer("pids", 1, std::numeric_limits<std::uint32_t>::max()),
          .cpus = fields.positive_number("cpus"),
          .disk = fields.integer("disk", 1)};
}

Result<SessionOptions> read_session(const JsonReader& fields) {
  auto limits = fields.optional_object("limits");
  auto expiry = fields.optional_object("expiry");
  SessionOptions session{.metadata = fields.text_map("metadata"),
                         .profile = fields.text("profile"),
                         .template_name = fields.text("template"),
                         .limits = limits ? read_limits(*limits) : Limits{},
                         .allow = fields.optional_texts("allow"),
                         .env = fields.text_map("env"),
                         .checkpoint = fields.text("checkpoint"),
                         .expiry = expiry ? read_expiry(*expiry) : Expiry{}};
  HUTCH_TRY(fields.check());
  return session;
}

Schema session_schema() {
  using namespace schema;
  return closed_object()
      .optional("metadata", of<Metadata>())
      .optional("profile", text())
      .optional("template", text())
      .optional("limits", of<Limits>().with("unevaluatedProperties", false))
      .optional("allow", array_of(text()).about("Narrows the profile's hosts"))
      .optional("env", of<Env>())
      .optional("checkpoint", text().about("The files to begin with"))
      .optional("expiry", of<Expiry>().with("unevaluatedProperties", false))
      .named("SessionOptions");
}

/// A null in this field lifts a restriction, which leaving the field out must not do.
void require_even_if_null(const JsonReader& fields, std::string_view name) {
  if (!fields.mentions(name)) {
    fields.reject(name, "given; null lifts the restriction");
  }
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
  const DestroyReply reply{sandbox.uid(), sandbox.session(), "destroyed"};
  co_return ok(reply);
}

Reply set_lifetime(Call call) {
  HUTCH_AWAIT_LET(fields, call.body());
  require_even_if_null(fields, "lifetime_ms");
  const auto lifetime = fields.milliseconds("lifetime_ms");
  const auto action = read_action(fields, "on_lifetime", Expiry{}.on_lifetime);
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT(sandbox.set_lifetime_async(lifetime, action));
  co_return co_await describe(sandbox);
}

Reply narrow_network(Call call) {
  HUTCH_AWAIT_LET(fields, call.body());
  require_even_if_null(fields, "allow");
  const auto allow = fields.optional_texts("allow");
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
    for (const auto& name : unset) {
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
  const TokensReply reply{sandbox.uid(), access.sandbox_token(sandbox.uid()),
                          access.port_token(sandbox.uid())};
  co_return ok(reply);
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

constexpr Parameter force_parameter{"force", "boolean", "Cancels the step under way"};

}  // namespace

std::vector<Operation> sandbox_operations() {
  using enum Audience;
  using namespace schema;
  return {
      {.route = {"GET", "/v1/sandboxes", key, list_sandboxes},
       .id = "listSandboxes",
       .summary = "Every sandbox that is not destroyed, oldest first",
       .reply = object("sandboxes", array_of(of<SandboxInfo>()))},
      {.route = {"PUT", "/v1/sandboxes/{name}", key, open},
       .id = "open",
       .summary = "Open a session, without starting it. One that exists ignores the options",
       .body = session_schema(),
       .reply = of<SandboxInfo>()},
      {.route = {"GET", "/v1/sandboxes/{name}", token, sandbox_info},
       .id = "info",
       .summary = "Describe a sandbox",
       .reply = of<SandboxInfo>()},
      {.route = {"DELETE", "/v1/sandboxes/{name}", key, destroy},
       .id = "destroy",
       .summary = "End its processes and remove its files",
       .query = {force_parameter},
       .reply = of<DestroyReply>()},
      {.route = {"POST", "/v1/sandboxes/{name}/start", key, start},
       .id = "start",
       .summary = "Start or resume, opening the session if it is new",
       .query = {wake_parameter},
       .body = session_schema(),
       .reply = all_of({of<SandboxInfo>(), of<StartResult>()}).named("Started")},
      {.route = {"POST", "/v1/sandboxes/{name}/stop", key, stop},
       .id = "stop",
       .summary = "End its processes and keep its files",
       .reply = of<SandboxInfo>()},
      {.route = {"POST", "/v1/sandboxes/{name}/pause", key, pause},
       .id = "pause",
       .summary = "Freeze its processes",
       .reply = of<SandboxInfo>()},
      {.route = {"PUT", "/v1/sandboxes/{name}/lifetime", key, set_lifetime},
       .id = "setLifetime",
       .summary = "Set the lifetime limit from now, or with null lift it",
       .body = closed_object()
                   .required("lifetime_ms", integer().or_null())
                   .optional("on_lifetime", of<ExpiryAction>()),
       .needs_body = true,
       .reply = of<SandboxInfo>()},
      {.route = {"PUT", "/v1/sandboxes/{name}/network", key, narrow_network},
       .id = "narrowNetwork",
       .summary = "Narrow the profile's hosts, or with null undo that",
       .body = closed_object().required("allow", array_of(text()).or_null()),
       .needs_body = true,
       .reply = of<SandboxInfo>()},
      {.route = {"GET", "/v1/sandboxes/{name}/env", token, get_env},
       .id = "getEnv",
       .summary = "The variables laid over later commands",
       .reply = object("env", of<Env>())},
      {.route = {"PATCH", "/v1/sandboxes/{name}/env", token, update_env},
       .id = "updateEnv",
       .summary = "Change them atomically. They are written to no disk",
       .body = closed_object().optional("set", of<Env>()).optional("unset", array_of(text())),
       .reply = object("env", of<Env>())},
      {.route = {"GET", "/v1/sandboxes/{name}/instructions", token, instructions},
       .id = "instructions",
       .summary = "Prompt text that describes the sandbox",
       .reply = object("instructions", text())},
      {.route = {"GET", "/v1/sandboxes/{name}/config", key, config},
       .id = "config",
       .summary = "The profile that it was built from",
       .reply = object("toml", text().or_null())},
      {.route = {"GET", "/v1/sandboxes/{name}/tokens", key, tokens},
       .id = "tokens",
       .summary = "Credentials for this sandbox alone",
       .reply = of<TokensReply>()},
      {.route = {"GET", "/v1/sandboxes/{name}/ports/{port}", token, port},
       .id = "portUrl",
       .summary = "A URL that a browser can open",
       .reply = object("url", text())},
  };
}

}  // namespace hutch::http::v1
