#include <fcntl.h>

#include <hutch/providers/parts/guest/pipes.hpp>
#include <hutch/providers/services.hpp>
#include <support/checks.hpp>

namespace hutch::test {
namespace {

/// Takes no output until it is told to.
struct SlowReader : CommandEvents {
  void started() override {}
  void finished(Result<Exit> /*exit*/) override {}

  void output(OutputStream /*stream*/, Bytes data, std::function<void()> taken) override {
    untaken.push_back(std::move(taken));
    received += data.size();
  }

  std::vector<std::function<void()>> untaken;
  std::atomic<std::size_t> received = 0;
  std::atomic<bool> ended = false;
};

TEST_CASE("output survives a writer that exits just as its slow reader catches up") {
  const auto services = must(Services::open({}));
  const auto reader = std::make_shared<SlowReader>();
  std::array<int, 2> ends{};
  REQUIRE(::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) == 0);
  Fd writer{ends[1]};
  const auto pipe = std::make_shared<guest::OutputPipe>(
      services->reactor(), services->shared<guest::BufferPool>(),
      guest::OutputPipe::Sink{.events = reader, .on_end = [reader] { reader->ended = true; }});
  must(pipe->open(Fd{ends[0]}));

  // Each block is charged 1 KiB more than its size, so the window fills exactly.
  const std::string block(3072, 'x');
  std::size_t written = 0;
  for (std::size_t charged = 0; charged < guest::OutputPipe::window_bytes; charged += 4096) {
    written += ::write(writer.get(), block.data(), block.size());
    REQUIRE(eventually([&] { return reader->received == written; }));
  }

  // From the reactor's thread, so that it learns of the resumption and the hang-up together.
  services->reactor().post([&] {
    written += ::write(writer.get(), block.data(), block.size());
    for (const auto& taken : std::exchange(reader->untaken, {})) {
      taken();
    }
    writer.reset();
  });
  REQUIRE(eventually([&] { return reader->ended.load(); }));
  CHECK(reader->received == written);
}

}  // namespace
}  // namespace hutch::test
