#include <algorithm>
#include <initializer_list>

#include <hutch/embed/templates/pull/rules.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/utf8.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/network/host_rules.hpp>
#include <hutch/providers/parts/network/proxy.hpp>

namespace hutch::pull {
namespace {

constexpr std::uint16_t https_port = 443;
constexpr std::uint16_t http_port = 80;
constexpr std::size_t max_complaint_bytes = 1000;

/// Nothing can listen on port 0. Go sends every request to its proxy but those for loopback, so
/// with this as the proxy for plain HTTP, no redirect or token service elsewhere can drop TLS.
constexpr std::string_view no_way_out = "127.0.0.1:0";

bool is_loopback_endpoint(const Endpoint& endpoint) {
  return endpoint.address ? classify(*endpoint.address) == AddressKind::loopback
                          : endpoint.host == "localhost";
}

/// A wildcard never opens this machine's own ports.
bool may_reach(const HostRules& allow, const Endpoint& endpoint) {
  auto rules = parse_host_rules(allow).value_or(std::vector<HostRule>{});
  std::erase_if(rules, [&](const HostRule& rule) {
    return rule.scope != HostRule::Scope::host && is_loopback_endpoint(endpoint);
  });
  return allows(rules, endpoint);
}

Failure not_allowed(std::string_view what, std::string_view host) {
  return fail(Errc::permission_denied,
              "{0} {1}, which pulls may not reach. A server's operator allows it with "
              "--allow-registry {1}",
              what, host);
}

Result<Reference> on_mirror(const Reference& image, std::string_view mirror) {
  const bool plain = mirror.starts_with("http://");
  std::string_view place = mirror;
  if (plain || mirror.starts_with("https://")) {
    place.remove_prefix(mirror.find("//") + 2);
  }
  auto mirrored =
      parse_reference(fmt::format("{}/{}{}", trim_end(place, "/"), image.path, image.version));
  if (!mirrored || mirrored->registry == docker_hub) {
    return fail(Errc::invalid_config, "The registry mirror must be HOST[:PORT][/PATH]");
  }
  if (plain && !is_loopback(mirrored->registry)) {
    return fail(Errc::invalid_config,
                "The registry mirror {} must use HTTPS. Plain HTTP is for loopback only",
                mirrored->registry);
  }
  return mirrored;
}

/// The host of the last request that Go names in an error, as in `Get "https://host/v2/": ...`.
std::optional<Endpoint> last_request_in(std::string_view complaint) {
  const auto quote = complaint.rfind("\"http");
  const auto slashes = complaint.find("://", quote);
  if (slashes == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string_view rest = complaint.substr(slashes + 3);
  const auto endpoint = parse_endpoint(rest.substr(0, rest.find_first_of("/?\"")),
                                       complaint[slashes - 1] == 's' ? https_port : http_port);
  return endpoint ? std::optional{*endpoint} : std::nullopt;
}

}  // namespace

Result<std::vector<Source>> sources_of(const Reference& image, const RegistryAccess& access) {
  Source own{.image = image, .allow = access.allow};
  if (access.allow) {
    HUTCH_TRY(parse_host_rules(*access.allow));
    HUTCH_LET(registry, parse_endpoint(image.registry, https_port));
    if (!may_reach(*access.allow, registry)) {
      return not_allowed("It is on the registry", image.registry);
    }
  }
  if (image.registry != docker_hub) {
    return std::vector{own};
  }
  if (own.allow) {
    // Docker Hub answers, signs in and serves its layers under these names.
    own.allow->insert(own.allow->end(), {"*.docker.io:443", "*.docker.com:443"});
  }
  if (access.mirror.empty()) {
    return std::vector{own};
  }
  HUTCH_LET(mirrored, on_mirror(image, access.mirror));
  Source mirror{.image = mirrored, .allow = own.allow};
  if (mirror.allow) {
    HUTCH_LET(endpoint, parse_endpoint(mirrored.registry, https_port));
    mirror.allow->push_back(to_string(endpoint));
  }
  return std::vector{mirror, own};
}

bool is_loopback(std::string_view registry) {
  const auto endpoint = parse_endpoint(registry, https_port);
  // Go takes an odd spelling of an address, such as 127.1, for a name.
  return endpoint && is_loopback_endpoint(*endpoint) &&
         registry.substr(0, registry.rfind(':')) == endpoint->host;
}

std::vector<std::uint16_t> loopback_ports(const Source& source) {
  std::vector<std::uint16_t> ports;
  const auto registry = parse_endpoint(source.image.registry, https_port);
  for (const std::string& text : source.allow.value_or(HostRules{})) {
    const auto rule = parse_host_rule(text);
    if (!rule || rule->scope != HostRule::Scope::host || !is_loopback_endpoint(rule->endpoint)) {
      continue;
    }
    if (rule->endpoint.port != 0) {
      ports.push_back(rule->endpoint.port);
    } else if (registry && is_loopback_endpoint(*registry)) {
      ports.push_back(registry->port);
    }
  }
  std::sort(ports.begin(), ports.end());
  ports.erase(std::unique(ports.begin(), ports.end()), ports.end());
  return ports;
}

Env proxy_variables(const Source& source, const Env& own) {
  Env variables{{"HTTP_PROXY", fmt::format("http://{}", no_way_out)}};
  if (source.allow) {
    variables["HTTPS_PROXY"] = fmt::format("http://127.0.0.1:{}", proxy_port);
  } else if (own.contains("HTTPS_PROXY") || own.contains("https_proxy")) {
    for (const char* name : {"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"}) {
      if (const auto found = own.find(name); found != own.end()) {
        variables.insert(*found);
      }
    }
  }
  return variables;
}

Error explain(std::string_view complaint, const Source& source) {
  const std::string lower = to_lower(complaint);
  const auto says = [&](std::initializer_list<std::string_view> phrases) {
    return std::any_of(phrases.begin(), phrases.end(), [&](std::string_view phrase) {
      return lower.find(phrase) != std::string::npos;
    });
  };
  // A registry chooses part of this text, and must not steer a terminal with it.
  std::string said = to_utf8(trim(complaint.substr(0, max_complaint_bytes)));
  std::replace_if(
      said.begin(), said.end(), [](unsigned char letter) { return letter < ' ' || letter == 127; },
      ' ');
  const auto because = [&](Errc code, std::string_view cause) {
    return fail(code, "{} (skopeo: {})", cause, said).value();
  };
  const auto request = last_request_in(complaint);
  if (says({no_way_out}) && (!request || to_string(*request) != no_way_out)) {
    return because(Errc::permission_denied,
                   "The registry leads to plain HTTP, which is for loopback only");
  }
  if (request && source.allow && !may_reach(*source.allow, *request)) {
    return not_allowed("The registry leads to", to_string(*request)).value();
  }
  if (says({"toomanyrequests", "too many requests", "status: 429", "registry: 429",
            "registry 429"})) {
    return because(Errc::resource_exhausted,
                   "The registry's rate limit is reached. Wait, log in, or use a mirror");
  }
  if (says({"corrupted blob", "does not match", "bytes in blob"})) {
    return because(Errc::invalid_argument, "What the registry sent does not match its digest");
  }
  if (says({"http response to https client"})) {
    return because(Errc::permission_denied,
                   "The registry speaks plain HTTP, which is for loopback only");
  }
  if (says({"no image found in"})) {
    return because(Errc::not_found, "The image is not made for this machine's architecture");
  }
  if (request && source.allow && says({"\": forbidden"})) {
    return because(Errc::permission_denied,
                   "The host has a private address, which must be allowed as well as its name");
  }
  if (says({"unauthorized", "denied", "authentication required", "manifest unknown", "name unknown",
            "not found", "forbidden", "invalid username"})) {
    return because(Errc::not_found, "The image is missing or private");
  }
  if (says({"unexpected eof", "connection reset"})) {
    return because(Errc::not_ready, "The download was cut short");
  }
  return because(Errc::not_ready, "The registry cannot be reached, or failed");
}

}  // namespace hutch::pull
