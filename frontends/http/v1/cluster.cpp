#include <nlohmann/json.hpp>

#include <hutch/embed/cluster/cluster.hpp>
#include <hutch/frontends/http/v1/call.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::http::v1 {

struct NodesReply {
  std::string node{};
  std::vector<NodeInfo> nodes{};

  static constexpr void json_fields(auto field) {
    field("node", &NodesReply::node, {"The one that answered"});
    field("nodes", &NodesReply::nodes);
  }
};

namespace {

Result<Cluster> cluster_of(const Call& call) {
  if (call.options.cluster == nullptr) {
    return Failure{Error{.code = Errc::feature_not_supported,
                         .message = "This server is in no cluster: it was started without --etcd",
                         .feature = "cluster"}};
  }
  return *call.options.cluster;
}

Reply list_nodes(Call call) {
  HUTCH_CO_LET(cluster, cluster_of(call));
  HUTCH_AWAIT_LET(nodes, cluster.nodes_async());
  const NodesReply reply{cluster.node(), std::move(nodes)};
  co_return ok(reply);
}

Reply drain(Call call) {
  HUTCH_CO_LET(cluster, cluster_of(call));
  HUTCH_AWAIT_LET(fields, call.body());
  const auto node = fields.optional_text("node");
  if (node == "") {
    fields.reject("node", "a node's id or address");
  }
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(drained, cluster.drain_async(node.value_or("")));
  co_return ok(drained);
}

Reply forget(Call call) {
  HUTCH_CO_LET(cluster, cluster_of(call));
  HUTCH_AWAIT_LET(fields, call.body());
  const auto node = fields.text("node");
  if (node.empty()) {
    fields.reject("node", "a node's id or address");
  }
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(forgotten, cluster.forget_async(node));
  co_return ok(forgotten);
}

}  // namespace

std::vector<Operation> cluster_operations() {
  using enum Audience;
  using namespace schema;
  return {
      {.route = {"GET", "/v1/cluster/nodes", key, list_nodes},
       .id = "listNodes",
       .summary = "The cluster's nodes",
       .reply = of<NodesReply>()},
      {.route = {"POST", "/v1/cluster/drain", key, drain},
       .id = "drainNode",
       .summary = "Move a node's sessions, with their files, to the others",
       .body = closed_object().optional(
           "node", text().about("An id or an address; by default, the node that is asked")),
       .reply = of<DrainResult>()},
      {.route = {"POST", "/v1/cluster/forget", key, forget},
       .id = "forgetNode",
       .summary = "Give up a dead node, so that its sessions start elsewhere without its files",
       .body = closed_object().required("node", text().about("An id or an address")),
       .needs_body = true,
       .reply = of<ForgetResult>()},
  };
}

}  // namespace hutch::http::v1
