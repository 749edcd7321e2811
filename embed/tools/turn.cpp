#include <deque>
#include <map>
#include <mutex>

#include <hutch/embed/tools/call.hpp>
#include <hutch/embed/tools/turn.hpp>

namespace hutch::tools {
namespace {

constexpr std::size_t max_waiting = 1024;

using Waiter = std::shared_ptr<detail::Outcome<std::shared_ptr<Turn>>>;

/// Has an entry, by uid, for each sandbox whose turn is taken.
struct Lines {
  std::mutex mutex;
  std::map<std::string, std::deque<Waiter>> waiting;
};

Lines& lines() {
  static Lines all;
  return all;
}

}  // namespace

class Turn {
 public:
  explicit Turn(std::string uid) : uid_(std::move(uid)) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    std::unique_lock lock{lines().mutex};
    auto& line = lines().waiting[uid_];
    if (line.empty()) {
      lines().waiting.erase(uid_);
      return;
    }
    const auto next = std::move(line.front());
    line.pop_front();
    lock.unlock();
    next->set(std::make_shared<Turn>(uid_));
  }

 private:
  std::string uid_;
};

Pending<std::shared_ptr<Turn>> take_turn(const Sandbox& box) {
  const auto waiter = new_outcome<std::shared_ptr<Turn>>(box);
  const std::scoped_lock lock{lines().mutex};
  const auto [line, is_first] = lines().waiting.try_emplace(box.uid());
  if (is_first) {
    waiter->set(std::make_shared<Turn>(box.uid()));
  } else if (line->second.size() < max_waiting) {
    line->second.push_back(waiter);
  } else {
    waiter->set(fail(Errc::resource_exhausted, "{} writes are waiting already", max_waiting));
  }
  return Pending<std::shared_ptr<Turn>>{waiter};
}

}  // namespace hutch::tools
