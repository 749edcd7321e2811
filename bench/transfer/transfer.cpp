#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <fstream>
#include <thread>

#include <harness/bench.hpp>
#include <harness/peer.hpp>
#include <hutch/embed/runtime.hpp>
#include <hutch/providers/local/local.hpp>
#include <hutch/providers/parts/network/loopback.hpp>
#include <hutch/providers/services.hpp>

namespace hutch::bench {
namespace {

Runtime runtime_allowing(const HostRules& allow) {
  return Runtime{
      {.sandbox = [allow](const SessionContext&) { return local_sandbox({.allow = allow}); }}};
}

std::vector<FileWrite> small_files(const std::string& top) {
  std::vector<FileWrite> files(1000);
  for (std::size_t index = 0; index < files.size(); ++index) {
    files[index] = {.path = fmt::format("{}/folder{}/file{}", top, index / 50, index),
                    .content = std::string(1024, 'x')};
  }
  return files;
}

// Nothing is removed between samples: ext4 is slow to reuse the inodes that it has just freed.
Result<void> bulk_write(Report& report) {
  const Peer peer;
  const auto runtime = runtime_allowing({});
  HUTCH_LET(box, runtime.sandbox("bench"));
  // A temporary state directory, so that tar writes to the sandbox's file system.
  HUTCH_LET(state, StateDirectory::open({}));
  const auto archive = state->path() / "files.tar";
  HUTCH_TRY(box.files().write_all(small_files("source")));
  HUTCH_TRY(succeeded(box.exec({.shell = "tar cf files.tar source"})));
  HUTCH_LET(packed, box.files().read("files.tar"));
  std::ofstream{archive, std::ios::binary} << packed;

  std::size_t round = 0;
  const auto write_all = [&]() -> Result<Seconds> {
    auto files = small_files(std::to_string(++round));
    const Stopwatch watch;
    HUTCH_TRY(box.files().write_all(std::move(files)));
    return watch.elapsed();
  };
  const auto extract = [&] {
    const auto target = state->path() / std::to_string(++round);
    std::filesystem::create_directory(target);
    return peer.run({"tar", "--no-same-owner", "-xf", archive, "-C", target});
  };
  return report.compare({.measure = "bulk write of 1,000 files of 1 KiB",
                         .baseline = "tar -x",
                         .time_at_most = 2,
                         .rounds = 30},
                        write_all, extract);
}

// Answers every request with `size` bytes, until the listener is shut down.
void serve_zeros(const Fd& listener, std::size_t size) {
  ::fcntl(listener.get(), F_SETFL, 0);
  const std::string block(std::size_t{1} << 20, '\0');
  const auto head = fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", size);
  while (const Fd client{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    std::array<char, 4096> request{};
    ::recv(client.get(), request.data(), request.size(), 0);
    ::send(client.get(), head.data(), head.size(), MSG_NOSIGNAL);
    for (std::size_t sent = 0; sent < size; sent += block.size()) {
      ::send(client.get(), block.data(), block.size(), MSG_NOSIGNAL);
    }
  }
}

Result<void> compare_downloads(Report& report, std::uint16_t port, std::size_t size) {
  const Peer peer;
  const auto address = fmt::format("127.0.0.1:{}", port);
  const auto runtime = runtime_allowing({address});
  HUTCH_LET(box, runtime.sandbox("bench"));
  const auto curl = [&](const char* way) {
    return std::vector<std::string>{"curl", "-qfsS", "-o", "/dev/null", way, "http://" + address};
  };
  auto direct = curl("--noproxy");
  direct.insert(direct.end() - 1, "*");
  for (const bool tunnel : {false, true}) {
    const auto argv = curl(tunnel ? "--proxytunnel" : "--no-proxytunnel");
    HUTCH_TRY(report.compare(
        {.measure = tunnel ? "download through the proxy, CONNECT" : "download through the proxy",
         .baseline = "direct, on loopback",
         .rate_at_least = 0.5,
         .rounds = 10,
         .bytes = size},
        timed([&] { return succeeded(box.exec({.argv = argv})); }), peer.sampler(direct)));
  }
  return {};
}

Result<void> download(Report& report) {
  const auto size = report.scaled(1000) << 20;
  HUTCH_LET(socket, open_tcp_socket(AF_INET));
  HUTCH_LET(listener, listen_on_loopback(std::move(socket), 0));
  const std::jthread server{[&] { serve_zeros(listener, size); }};
  auto compared = compare_downloads(report, port_of(listener), size);
  ::shutdown(listener.get(), SHUT_RDWR);
  return compared;
}

const Benchmark write{"write", bulk_write};
const Benchmark proxy{"proxy", download};

}  // namespace
}  // namespace hutch::bench
