#include <nlohmann/json.hpp>

#include <hutch/embed/cluster/cluster.hpp>
#include <hutch/frontends/http/v1/call.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::http::v1 {
namespace {

Result<Cluster> cluster_of(const Call& call) {
  if (call.options.cluster == nullptr) {
    return Failure{Error{.code = Errc::feature_not_supported,
                         .message = "This server is in no cluster: it was started without --etcd",
                         .feature = "cluster"}};
  }
  return *call.options.cluster;
}

Json describe(const NodeInfo& node) {
  return {{"id", node.id},
          {"address", node.address},
          {"version", node.version},
          {"alive", node.alive},
          {"draining", node.draining},
          {"forgotten", node.forgotten},
          {"sessions", node.sessions},
          {"capacity", node.capacity == 0 ? Json() : Json(node.capacity)}};
}

Json describe(const Cluster& cluster, const std::vector<NodeInfo>& nodes) {
  Json list = Json::array();
  for (const NodeInfo& node : nodes) {
    list.push_back(describe(node));
  }
  return {{"node", cluster.node()}, {"nodes", std::move(list)}};
}

Reply list_nodes(Call call) {
  HUTCH_CO_LET(cluster, cluster_of(call));
  HUTCH_AWAIT_LET(nodes, cluster.nodes_async());
  co_return ok(describe(cluster, nodes));
}

Reply drain(Call call) {
  HUTCH_CO_LET(cluster, cluster_of(call));
  HUTCH_AWAIT_LET(fields, call.body());
  const auto node = fields.text("node");
  if (node == "") {
    fields.reject("node", "a node's id or address");
  }
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(drained, cluster.drain_async(node.value_or("")));
  co_return ok("moved", drained.moved);
}

Reply forget(Call call) {
  HUTCH_CO_LET(cluster, cluster_of(call));
  HUTCH_AWAIT_LET(fields, call.body());
  const auto node = fields.text("node").value_or("");
  if (node.empty()) {
    fields.reject("node", "a node's id or address");
  }
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(forgotten, cluster.forget_async(node));
  co_return ok("sessions", forgotten.sessions);
}

}  // namespace

std::vector<Operation> cluster_operations() {
  return {{"GET", "/v1/cluster/nodes", Audience::key, list_nodes},
          {"POST", "/v1/cluster/drain", Audience::key, drain},
          {"POST", "/v1/cluster/forget", Audience::key, forget}};
}

}  // namespace hutch::http::v1
