#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/supervisor/cluster/peers/greeting.hpp>

namespace hutch::cluster {
namespace {

constexpr const char* node_key = "hutch.node=";
constexpr const char* version_key = "hutch.version=";

std::string value_of(const Greeting& greeting, const std::string& key) {
  const auto found = greeting.lower_bound(key);
  return found != greeting.end() && found->starts_with(key) ? found->substr(key.size()) : "";
}

}  // namespace

Greeting greeting_of(const std::string& node, std::uint32_t version) {
  return {node_key + node, version_key + std::to_string(version)};
}

std::string node_in(const Greeting& greeting) {
  return value_of(greeting, node_key);
}

Result<void> check_greeting(const Greeting& greeting, std::uint32_t own_version) {
  const auto version = leading_number(value_of(greeting, version_key));
  if (!version) {
    return fail(Errc::node_unavailable, "it is not a Hutch node");
  }
  return check_version(*version, own_version);
}

Result<void> check_version(std::uint64_t version, std::uint32_t own_version) {
  if (version != own_version) {
    return fail(Errc::node_unavailable,
                "its messages have version {}, and this program's have version {}. Use the same "
                "release of Hutch for both",
                version, own_version);
  }
  return {};
}

}  // namespace hutch::cluster
