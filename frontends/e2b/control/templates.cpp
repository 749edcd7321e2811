#include <fmt/format.h>
#include <fmt/ranges.h>

#include <hutch/frontends/e2b/codecs/query.hpp>
#include <hutch/frontends/e2b/control/routes.hpp>
#include <hutch/frontends/http/context.hpp>

namespace hutch::e2b {
namespace {

/// The SDKs' default, and Mastra's, which is `mastra-` and a hash that changes with its releases.
bool means_default(std::string_view id) {
  constexpr std::string_view mastra = "mastra-";
  constexpr std::size_t hash_digits = 16;
  return id == "base" || (id.starts_with(mastra) && id.size() == mastra.size() + hash_digits &&
                          id.find_first_not_of("0123456789abcdef", mastra.size()) == id.npos);
}

bool is_unknown(const Error& error) {
  return error.code == Errc::not_found || error.code == Errc::invalid_argument;
}

Json snapshot_json(const CheckpointInfo& checkpoint) {
  return {{"snapshotID", checkpoint.name}, {"names", Json::array({checkpoint.name})}};
}

Json alias_json(std::string_view name) {
  return {{"templateID", name}, {"public", false}};
}

Reply find_alias(Api api, Exchange& exchange) {
  const auto name = exchange.request.parameter("name");
  HUTCH_AWAIT(resolve_template(api, name));
  co_return http::json_response(200, json_text(alias_json(name)));
}

Reply refuse_build(Api /*api*/, Exchange& /*exchange*/) {
  co_return fail(Errc::feature_not_supported,
                 "Hutch does not build templates through E2B's API. Make one with `hutch "
                 "template`, or take a snapshot, and pass its name");
}

Reply take_snapshot(Api api, Exchange& exchange) {
  HUTCH_AWAIT_LET(body, read_fields(exchange));
  if (body.flag("memory").value_or(false)) {
    co_return fail(Errc::feature_not_supported,
                   "Hutch's snapshots hold files and not memory; ask for the mode 'filesystem'");
  }
  HUTCH_CO_LET(name, body.checked(body.text("name")));
  HUTCH_AWAIT_LET(found, find_named(api, exchange));
  if (const auto taken = co_await resolve_template(api, name); taken && !name.empty()) {
    co_return fail(Errc::already_exists, "A profile, template or snapshot is already named {}",
                   name);
  }
  const CallOptions until_left{.stop = exchange.left()};
  HUTCH_AWAIT_LET(snapshot, found.box.snapshot_async(name, until_left));
  if (!snapshot.checkpoint) {
    co_return unsupported("checkpoints");
  }
  co_return http::json_response(201, json_text(snapshot_json(*snapshot.checkpoint)));
}

Reply list_snapshots(Api api, Exchange& exchange) {
  HUTCH_CO_LET(paging, Paging::parse(exchange.request));
  const auto uid = exchange.request.query("sandboxID");
  const auto name = exchange.request.query("name");
  HUTCH_AWAIT_LET(checkpoints, api.context.runtime.checkpoints().list_async());
  std::erase_if(checkpoints, [&](const CheckpointInfo& checkpoint) {
    return (uid && checkpoint.uid != *uid) || (name && checkpoint.name != *name);
  });
  const auto next = paging.cut(checkpoints, [](const CheckpointInfo& checkpoint) {
    return Place{checkpoint.created_at, checkpoint.name};
  });
  co_return http::json_response(200, json_text(array_of(checkpoints, snapshot_json)), next);
}

Reply delete_snapshot(Api api, Exchange& exchange) {
  const auto id = exchange.request.parameter("id");
  auto removed = co_await api.context.runtime.checkpoints().remove_async(id);
  if (!removed && is_unknown(removed.error())) {
    HUTCH_AWAIT(resolve_template(api, id));
    co_return fail(Errc::permission_denied,
                   "{} is a profile or a template, and this API deletes only snapshots", id);
  }
  co_return removed.map(http::no_content);
}

}  // namespace

Task<Result<SessionOptions>> resolve_template(Api api, std::string id) {
  HUTCH_CO_TRY(profile_named(api, {}));
  SessionOptions options;
  if (api.profiles.find(id) != nullptr) {
    options.profile = id;
    co_return options;
  }
  if (means_default(id)) {
    co_return options;
  }
  const auto checkpoint = co_await api.context.runtime.checkpoints().info_async(id);
  if (checkpoint) {
    options.profile = checkpoint->profile;
    options.template_name = checkpoint->template_name;
    options.checkpoint = id;
    co_return options;
  }
  const auto image = co_await http::find_template(api.context, id);
  if (image) {
    options.template_name = id;
    co_return options;
  }
  if (!is_unknown(checkpoint.error()) || !is_unknown(image.error())) {
    co_return Failure{is_unknown(image.error()) ? checkpoint.error() : image.error()};
  }
  co_return fail(Errc::not_found,
                 "The template {} was not found. Name a snapshot, one of `hutch template ls`, or a "
                 "profile: base, {}",
                 id, fmt::join(api.profiles.names(), ", "));
}

void add_template_routes(Api api, http::Router& router) {
  router.add("GET", "/templates/aliases/{name}", api.handler(find_alias));
  router.add("POST", "/v3/templates", api.handler(refuse_build));
  router.add("POST", "/sandboxes/{id}/snapshots", api.handler(take_snapshot));
  router.add("GET", "/snapshots", api.handler(list_snapshots));
  router.add("DELETE", "/templates/{id}", api.handler(delete_snapshot));
}

}  // namespace hutch::e2b
