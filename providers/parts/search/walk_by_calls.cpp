#include <map>
#include <optional>
#include <utility>

#include <hutch/providers/parts/file_service/answers.hpp>
#include <hutch/providers/parts/file_service/server/tree_walk.hpp>
#include <hutch/providers/parts/search/walk_by_calls.hpp>

namespace hutch::search {
namespace {

using file_server::fault;
using file_server::join;
using file_server::KeepGoing;
using file_server::Outcome;

class CalledTree final : public file_server::WalkedTree {
 public:
  CalledTree(FileSystem& files, WalkVisitor& visitor, std::stop_token stop)
      : files_(files), visitor_(visitor), stop_(std::move(stop)) {}

  Outcome<FileInfo> describe(const std::string& directory, const std::string& name) override {
    const auto path = join(directory, name);
    const auto known = listed_.find(path);
    return known != listed_.end() ? known->second : outcome_of(files_.stat(path, stop_));
  }

  Outcome<void> list(const std::string& directory, const OnName& on_name) override {
    auto entries = outcome_of(files_.list(directory, 1, stop_));
    HUTCH_PASS(entries);
    if (listed_.size() > max_remembered) {
      listed_.clear();
    }
    for (auto& entry : *entries) {
      const auto name = entry.path.substr(entry.path.rfind('/') + 1);
      if (name.empty() || name == "." || name == "..") {
        continue;
      }
      if (!on_name(name, entry.type)) {
        break;
      }
      listed_[join(directory, name)] = std::move(entry);
    }
    return {};
  }

  Outcome<std::string> read(const std::string& path, std::size_t limit) override {
    auto content = outcome_of(files_.read(path, stop_));
    return content && content->size() > limit ? fault(file_server::too_large_to_read) : content;
  }

  bool offer(const file_server::WalkedEntry& file, const KeepGoing& /*keep_going*/) override {
    const auto content = outcome_of(files_.read(join(file.directory, file.name), stop_));
    if (!content || file_server::is_binary(*content)) {
      ++(content ? left_out_.binary : left_out_.unreadable);
      return true;
    }
    return visitor_.entry({.path = file.path}) && visitor_.content(*content);
  }

  void finish(LeftOut& left_out, const KeepGoing& /*keep_going*/) override {
    left_out.binary += left_out_.binary;
    left_out.unreadable += left_out_.unreadable;
  }

  /// A failure that is not one file's, such as a lost connection.
  const std::optional<Error>& breakdown() const { return breakdown_; }

 private:
  static constexpr std::size_t max_remembered = 10'000;

  template <class T>
  Outcome<T> outcome_of(Result<T> result) {
    if (result) {
      return std::move(*result);
    }
    switch (result.error().code) {
      case Errc::not_found:
        return fault(ENOENT);
      case Errc::permission_denied:
        return fault(EACCES);
      case Errc::invalid_argument:
        return fault(ENOTDIR);
      case Errc::resource_exhausted:
        return fault(file_server::too_large_to_read);
      default:
        breakdown_ = std::move(result.error());
        return fault(ECANCELED);
    }
  }

  FileSystem& files_;
  WalkVisitor& visitor_;
  std::stop_token stop_;
  /// What recent listings said of their entries, which saves a call for each.
  std::map<std::string, FileInfo> listed_;
  LeftOut left_out_;
  std::optional<Error> breakdown_;
};

}  // namespace

Result<LeftOut> walk_by_calls(FileSystem& files, const std::string& path,
                              const WalkOptions& options, WalkVisitor& visitor,
                              const std::stop_token& stop) {
  CalledTree tree{files, visitor, stop};
  const auto walked = file_server::walk_tree(
      tree, path, options, visitor, [&] { return !stop.stop_requested() && !tree.breakdown(); });
  if (const auto& breakdown = tree.breakdown()) {
    return Failure{*breakdown};
  }
  return answer_to({.verb = file_server::Verb::walk, .path = path}, walked);
}

}  // namespace hutch::search
