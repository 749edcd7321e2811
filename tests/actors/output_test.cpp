#include <random>

#include <hutch/actors/processes/output_feed.hpp>
#include <hutch/actors/processes/output_log.hpp>
#include <support/checks.hpp>

using namespace hutch;
using namespace hutch::test;

namespace {

Result<OutputBatch> next_of(OutputFeed& feed) {
  std::optional<Result<OutputBatch>> batch;
  feed.next(0, [&](Result<OutputBatch> given) { batch = std::move(given); });
  REQUIRE(batch);
  return *batch;
}

}  // namespace

TEST_CASE("a log keeps exactly the newest bytes, whatever the chunks' sizes") {
  const std::size_t capacity = GENERATE(0, 1, 100, 4096, 20'000);
  std::mt19937 random{static_cast<unsigned>(capacity)};
  OutputLog log{capacity};
  std::string whole;
  for (int round = 0; round < 200; ++round) {
    std::string chunk(random() % (round % 3 == 0 ? 9000 : 50), '\0');
    std::generate(chunk.begin(), chunk.end(), [&] { return static_cast<char>(random()); });
    whole += chunk;
    log.append(Bytes{chunk});
    const auto dropped = whole.size() - std::min(capacity, whole.size());
    const std::size_t from = random() % (whole.size() + 1);
    REQUIRE(log.begin() == dropped);
    REQUIRE(log.text_from(from) == whole.substr(std::max(from, dropped)));
  }
}

TEST_CASE("the feed that sets the pace holds a chunk until it is read") {
  OutputFeed feed{{}, {}, true};
  int taken = 0;
  feed.push({OutputStream::err, Bytes{"abc"}}, [&] { ++taken; });
  feed.end(ExecResult{.exit_code = 3});
  CHECK(taken == 0);
  const auto batch = must(next_of(feed));
  CHECK(taken == 1);
  CHECK(batch.next == Cursor{0, 3});
  CHECK(batch.result->exit_code == 3);
}

TEST_CASE("a later subscriber that stalls is cut off") {
  OutputFeed feed{{}, {}, false};
  const Bytes mebibyte{std::string(1 << 20, 'x')};
  for (std::size_t sent = 0; sent <= OutputFeed::max_backlog; sent += mebibyte.size()) {
    feed.push({OutputStream::out, mebibyte});
  }
  feed.end(ExecResult{});
  CHECK(error_of(next_of(feed)).code == Errc::resource_exhausted);
}

TEST_CASE("output comes before the error that ended it") {
  OutputFeed feed{{}, {{OutputStream::out, Bytes{"last words"}}}, false};
  feed.end(Failure{Error{Errc::sandbox_lost}});
  CHECK(must(next_of(feed)).chunks.at(0).data.view() == "last words");
  CHECK(error_of(next_of(feed)).code == Errc::sandbox_lost);
}
