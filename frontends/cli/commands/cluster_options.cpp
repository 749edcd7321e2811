#include <hutch/frontends/cli/commands/cluster_options.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>

namespace hutch::cli {
namespace {

Result<void> check_companions(const Arguments& arguments) {
  if (!arguments.has("--node-listen")) {
    return fail(Errc::invalid_argument,
                "--etcd needs --node-listen ADDRESS:PORT, where the other nodes reach this one");
  }
  if (!arguments.has("--node-certs")) {
    return fail(Errc::invalid_argument,
                "--etcd needs --node-certs DIR. Make it once with `hutch cluster certs DIR`, and "
                "copy it to every node");
  }
  if (std::error_code error;
      !std::filesystem::is_directory(arguments.text("--node-certs"), error)) {
    return fail(Errc::invalid_argument,
                "--node-certs: {} is not a directory. `hutch cluster certs DIR` makes one",
                arguments.text("--node-certs"));
  }
  if (arguments.has("--etcd-cert") != arguments.has("--etcd-key")) {
    return fail(Errc::invalid_argument, "--etcd-cert and --etcd-key go together");
  }
  return {};
}

EtcdOptions read_etcd(const Arguments& arguments) {
  EtcdOptions etcd{.ca = arguments.text("--etcd-ca"),
                   .certificate = arguments.text("--etcd-cert"),
                   .key = arguments.text("--etcd-key")};
  for (const std::string& list : arguments.all("--etcd")) {
    for (const std::string_view url : split_fields(list, ", ")) {
      etcd.endpoints.emplace_back(url);
    }
  }
  return etcd;
}

}  // namespace

std::vector<Option> cluster_options() {
  return {
      {"--etcd", "URL[,URL]", "Join the cluster that this etcd keeps", /*repeatable=*/true},
      {"--node-listen", "ADDRESS:PORT", "Listen here for the other nodes"},
      {"--node-certs", "DIR", "The directory that `hutch cluster certs` made"},
      {"--node-advertise", "ADDRESS:PORT", "Where the others reach this node, if that differs"},
      {"--node-capacity", "N", "Place no more sessions than this on this node"},
      {"--takeover-time", "DURATION", "When a silent node counts as dead; 60s by default"},
      {"--etcd-ca", "FILE", "Trust these PEM certificates for etcd"},
      {"--etcd-cert", "FILE", "Show etcd this PEM certificate"},
      {"--etcd-key", "FILE", "That certificate's PEM key"},
  };
}

Result<std::optional<ClusterOptions>> cluster_from(const Arguments& arguments) {
  if (!arguments.has("--etcd")) {
    for (const Option& option : cluster_options()) {
      if (arguments.has(option.name)) {
        return fail(Errc::invalid_argument, "{} is for a cluster, and needs --etcd URL",
                    option.name);
      }
    }
    return std::nullopt;
  }
  HUTCH_TRY(check_companions(arguments));
  HUTCH_LET(takeover_time, arguments.duration("--takeover-time"));
  HUTCH_LET(capacity, arguments.integer("--node-capacity", 1, 1'000'000'000));
  ClusterOptions options{.etcd = read_etcd(arguments),
                         .certificates = std::filesystem::absolute(arguments.text("--node-certs")),
                         .listen = arguments.text("--node-listen"),
                         .advertise = arguments.text("--node-advertise"),
                         .capacity = capacity.value_or(0)};
  options.takeover_time = takeover_time.value_or(options.takeover_time);
  return options;
}

}  // namespace hutch::cli
