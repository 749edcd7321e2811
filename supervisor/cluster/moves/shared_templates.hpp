#pragma once

#include <string>
#include <string_view>

#include <hutch/supervisor/cluster/moves/archives.hpp>

namespace hutch::cluster {

class TemplateFetcher;

/// Offers this node's templates to the others, and theirs to its sandboxes. It lives in the node's
/// actor.
class SharedTemplates {
 public:
  SharedTemplates(NodeContext& context, OutgoingArchives& archives);

  static bool answers(std::string_view verb);
  void answer(const std::string& peer, const Record& call, const Done<std::string>& done);

 private:
  void keep_learning();

  NodeContext& context_;
  OutgoingArchives& archives_;
  /// The services own it. It is null for a user who has no directory for templates.
  TemplateFetcher* fetcher_ = nullptr;
  Alarm next_round_;
};

}  // namespace hutch::cluster
