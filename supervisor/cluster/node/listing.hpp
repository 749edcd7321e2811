#pragma once

#include <vector>

#include <hutch/supervisor/cluster/node/holdings.hpp>
#include <hutch/supervisor/cluster/node/neighbours.hpp>

namespace hutch::cluster {

using Listed = std::vector<SandboxInfo>;

/// The sandboxes that this node owns.
void list_own(Estate& estate, Done<Listed> done);

/// Every node's. Those of one that does not answer are as etcd has them, with the status `error`.
void list_cluster(Parts& parts, Neighbours& neighbours, Done<Listed> done);

}  // namespace hutch::cluster
