#include <etcd/private_etcd.hpp>
#include <future>
#include <random>
#include <vector>

#include <harness/bench.hpp>
#include <hutch/supervisor/cluster/directory/directory.hpp>

namespace hutch::bench {
namespace {

using cluster::Directory;
using cluster::Swap;

/// A callback, and what it is given.
template <class T>
struct Answer {
  std::shared_ptr<std::promise<Result<T>>> promise = std::make_shared<std::promise<Result<T>>>();

  void operator()(Result<T> result) const { promise->set_value(std::move(result)); }
  Result<T> get() const { return promise->get_future().get(); }
};

Result<cluster::SessionEntry> won(const Answer<Swap>& answer) {
  HUTCH_LET(swap, answer.get());
  if (!swap.applied || !swap.current) {
    return fail(Errc::internal, "A claim was lost");
  }
  return *swap.current;
}

/// An etcd of its own, with one node that owns `count` sessions.
class Population {
 public:
  Result<void> fill(std::size_t count) {
    HUTCH_LET(opened,
              Directory::open({.endpoints = etcd_.urls(), .patience = std::chrono::minutes{1}}));
    directory_ = std::move(opened);
    const Answer<void> joined;
    directory_->join(
        {.id = "node"}, {}, [](cluster::Renewal) {}, joined);
    HUTCH_TRY(joined.get());
    while (count_ < count) {
      std::vector<Answer<Swap>> batch;
      while (batch.size() < 1000 && count_ < count) {
        batch.push_back(claim(fmt::format("session-{}", count_++)));
      }
      for (const auto& answer : batch) {
        HUTCH_TRY(won(answer));
      }
    }
    return {};
  }

  /// The new session sorts among the others, and is erased afterwards.
  Result<Seconds> time_claim() {
    const auto id = any_session() + "-new";
    const Stopwatch watch;
    HUTCH_LET(entry, won(claim(id)));
    const Seconds taken = watch.elapsed();
    const Answer<Swap> erased;
    directory_->erase(entry, erased);
    HUTCH_TRY(erased.get());
    return taken;
  }

  Result<Seconds> time_lookup() {
    const auto id = any_session();
    const Answer<std::optional<cluster::SessionEntry>> answer;
    const Stopwatch watch;
    directory_->find_session(id, answer);
    HUTCH_LET(found, answer.get());
    if (!found) {
      return fail(Errc::internal, "{} was not found", id);
    }
    return watch.elapsed();
  }

 private:
  std::string any_session() { return fmt::format("session-{}", random_() % count_); }

  Answer<Swap> claim(std::string id) {
    Answer<Swap> answer;
    directory_->claim("node", {.id = std::move(id), .uid = make_uid()}, answer);
    return answer;
  }

  test::PrivateEtcd etcd_;
  std::unique_ptr<Directory> directory_;
  std::size_t count_ = 0;
  std::minstd_rand random_;
};

Result<void> many_cluster_sessions(Report& report) {
  constexpr std::size_t few = 1000;
  const std::size_t many = report.scaled(100'000);
  Population small;
  Population large;
  HUTCH_TRY(small.fill(few));
  HUTCH_TRY(large.fill(many));
  const auto row = [&](std::string_view action) {
    return Comparison{.measure = fmt::format("{} in etcd among {} sessions", action, many),
                      .baseline = fmt::format("among {}", few),
                      .time_at_most = 1.5,
                      .rounds = 1000};
  };
  HUTCH_TRY(report.compare(
      row("a look-up"), [&] { return large.time_lookup(); }, [&] { return small.time_lookup(); }));
  return report.compare(
      row("a claim"), [&] { return large.time_claim(); }, [&] { return small.time_claim(); });
}

const Benchmark directory_benchmark{"cluster-directory", many_cluster_sessions};

}  // namespace
}  // namespace hutch::bench
