#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <list>
#include <random>

#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/logger.hpp>
#include <openssl/ssl.h>

#include <hutch/messages/protocol/ask.hpp>
#include <hutch/providers/posix/kernel_file.hpp>
#include <hutch/supervisor/cluster/peers/codec.hpp>
#include <hutch/supervisor/cluster/peers/frames.hpp>
#include <hutch/supervisor/cluster/peers/peers.hpp>
#include <hutch/supervisor/cluster/peers/tls/certificates.hpp>
#include <hutch/supervisor/cluster/peers/tls/door.hpp>
#include <hutch/supervisor/cluster/remote/remote.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

using namespace hutch;
using namespace hutch::cluster;
using namespace hutch::test;
using namespace std::chrono_literals;
using Catch::Contains;
namespace fs = std::filesystem;

namespace {

const Error typed_error{Errc::feature_not_supported, "Why", Errc::timeout, "feature"};

/// A system that any thread may destroy, in any order with others.
struct System : caf::actor_system {
  explicit System(caf::actor_system_config& config) : caf::actor_system(config) {
    caf::logger::set_current_actor_system(nullptr);
  }
};

/// Its requests are (verb, text). It notes each, and echoes those of a verb that it does not know.
class Node {
 public:
  Node(const std::string& id, const fs::path& certificates, std::uint32_t version = message_version)
      : id_(id),
        peers_(must(Peers::start(
            system_, {.id = id,
                      .certificates = certificates,
                      .serve = [this](const std::string& /*peer*/, const caf::message& request,
                                      const PeerReply& reply) { serve(request, reply); },
                      .on_gone = [this](const std::string& peer) { note("gone " + peer); },
                      .log = [this](const LogRecord& record) { note(record.message); },
                      .version = version}))) {}

  Peer listen(const std::string& address = "127.0.0.1:0") {
    return {id_, fmt::format("127.0.0.1:{}", must(peers_->listen(address)))};
  }

  Peers& peers() { return *peers_; }
  caf::actor_system& system() { return system_; }

  std::future<Result<caf::message>> ask(const Peer& peer, const caf::message& request,
                                        const std::string& order = {}) {
    const auto reply = std::make_shared<std::promise<Result<caf::message>>>();
    peers_->ask(peer, order, request, [reply](auto got) { reply->set_value(std::move(got)); });
    return reply->get_future();
  }

  std::future<Result<caf::message>> ask(const Peer& peer, std::string verb, std::string text = {},
                                        const std::string& order = {}) {
    return ask(peer, caf::make_message(std::move(verb), std::move(text)), order);
  }

  bool reaches(const Peer& peer) { return ask(peer, "ping").get().has_value(); }

  /// What has happened here, a line each.
  std::string notes() const {
    const std::lock_guard lock{mutex_};
    return notes_;
  }

  bool will_note(const std::string& text) const {
    return eventually([&] { return notes().find(text) != std::string::npos; });
  }

 private:
  struct Config : caf::actor_system_config {
    Config() {
      set("scheduler.policy", caf::atom("sharing"));
      Peers::configure(*this);
    }
  };

  void note(std::string_view line) {
    const std::lock_guard lock{mutex_};
    notes_ += fmt::format("{}\n", line);
  }

  void serve(const caf::message& request, const PeerReply& reply) {
    const auto verb = request.match_element<std::string>(0) ? request.get_as<std::string>(0) : "";
    note(verb);
    if (verb == "hang") {
      hanging_.push_back(reply);
    } else if (verb == "fail") {
      reply(Failure{typed_error});
      reply(request);
    } else if (verb == "notes") {
      reply(caf::make_message(notes()));
    } else if (verb != "drop") {
      reply(request);
    }
  }

  std::string id_;
  mutable std::mutex mutex_;
  std::string notes_;
  std::vector<PeerReply> hanging_;
  Config config_;
  System system_{config_};
  std::unique_ptr<Peers> peers_;
};

/// A node called "far", in a process of its own.
class FarNode {
 public:
  explicit FarNode(const fs::path& certificates, const std::string& address = "127.0.0.1:0") {
    std::array<int, 2> ends{};
    REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    control_.reset(ends[0]);
    Fd theirs{ends[1]};
    auto setup = fmt::format("{}\n{}", certificates.string(), address);
    REQUIRE(::write(control_.get(), setup.data(), setup.size()) == std::ssize(setup));
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
    const std::array<const char*, 3> argv{"/proc/self/exe", "[far]", nullptr};
    const int failure =
        ::posix_spawn(&pid_, argv[0], &actions, nullptr, const_cast<char**>(argv.data()), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    REQUIRE(failure == 0);
    theirs.reset();
    std::array<char, 64> listening{};
    REQUIRE(::read(control_.get(), listening.data(), listening.size() - 1) > 0);
    peer_ = {"far", listening.data()};
  }
  FarNode(const FarNode&) = delete;
  FarNode& operator=(const FarNode&) = delete;
  ~FarNode() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  const Peer& peer() const { return peer_; }

  void stop() const {
    ::kill(pid_, SIGSTOP);
    ::waitpid(pid_, nullptr, WUNTRACED);
  }
  void resume() const { ::kill(pid_, SIGCONT); }

  std::chrono::nanoseconds cpu_time() const {
    clockid_t clock{};
    timespec used{};
    REQUIRE(::clock_getcpuclockid(pid_, &clock) == 0);
    REQUIRE(::clock_gettime(clock, &used) == 0);
    return std::chrono::seconds{used.tv_sec} + std::chrono::nanoseconds{used.tv_nsec};
  }

 private:
  Fd control_;
  pid_t pid_ = 0;
  Peer peer_;
};

struct Certificates : TemporaryDirectory {
  Certificates() { must(make_certificates(path())); }
};

struct Pair {
  Certificates certificates;
  Node server{"server", certificates.path()};
  Peer peer = server.listen();
  Node client{"client", certificates.path()};
};

Fd connect_to(const Peer& peer) {
  const auto address = must(resolve(peer.address)).front();
  Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  REQUIRE(::connect(socket.get(), address.get(), address.size) == 0);
  return socket;
}

bool is_closed_within(const Fd& socket, Duration limit) {
  pollfd watched{socket.get(), POLLRDHUP, 0};
  return ::poll(&watched, 1, static_cast<int>(limit.count())) == 1;
}

/// A TLS client that trusts any server, and shows the certificate in `certificates` if given.
class Stranger {
 public:
  Stranger(const Peer& peer, const fs::path& certificates) : socket_(connect_to(peer)) {
    if (!certificates.empty()) {
      REQUIRE(SSL_use_certificate_file(tls_.get(), (certificates / certificate_file).c_str(),
                                       SSL_FILETYPE_PEM) == 1);
      REQUIRE(SSL_use_PrivateKey_file(tls_.get(), (certificates / key_file).c_str(),
                                      SSL_FILETYPE_PEM) == 1);
    }
    SSL_set_fd(tls_.get(), socket_.get());
    REQUIRE(SSL_connect(tls_.get()) == 1);
  }

  bool is_greeted() {
    char byte = 0;
    return SSL_read(tls_.get(), &byte, 1) == 1;
  }

  void say(std::string_view bytes) {
    REQUIRE(SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size())) > 0);
  }

  const Fd& socket() const { return socket_; }

 private:
  Fd socket_;
  std::shared_ptr<SSL_CTX> context_{SSL_CTX_new(TLS_client_method()), SSL_CTX_free};
  std::shared_ptr<SSL> tls_{SSL_new(context_.get()), SSL_free};
};

std::string noise(std::size_t size) {
  std::mt19937 random{7};
  std::string bytes(std::min<std::size_t>(size, 100'003), '\0');
  std::ranges::generate(bytes, [&] { return static_cast<char>(random()); });
  while (bytes.size() < size) {
    bytes += bytes.substr(0, size - bytes.size());
  }
  return bytes;
}

/// The system of a CAF application.
struct Application {
  struct Config : caf::actor_system_config {
    explicit Config(const fs::path& certificates) {
      set("scheduler.policy", caf::atom("sharing"));
      must(configure_remote(*this, certificates));
    }
  } config;
  System system{config};

  explicit Application(const fs::path& certificates) : config(certificates) {}

  Result<void> ask(const SupervisorActor& supervisor, const caf::message& request) {
    std::promise<Result<void>> answer;
    auto answered = answer.get_future();
    ask_message(system, caf::actor_cast<caf::strong_actor_ptr>(supervisor), request,
                [answer = std::make_shared<decltype(answer)>(std::move(answer))](auto reply) {
                  answer->set_value(reply.map([](auto* /*content*/) {}));
                });
    return answered.get();
  }
};

}  // namespace

TEST_CASE("the far node", "[.][far]") {
  std::array<char, 4096> setup{};
  REQUIRE(::read(STDIN_FILENO, setup.data(), setup.size() - 1) > 0);
  const auto lines = split_fields(setup.data(), "\n");
  Node node{"far", lines.at(0)};
  const auto address = node.listen(std::string{lines.at(1)}).address;
  REQUIRE(::write(STDIN_FILENO, address.data(), address.size()) > 0);
  CHECK(::read(STDIN_FILENO, setup.data(), 1) == 0);
}

TEST_CASE("certificates are private, and never overwritten") {
  const TemporaryDirectory parent;
  const auto directory = parent / "new";
  must(make_certificates(directory));
  CHECK(fs::status(directory).permissions() == fs::perms::owner_all);
  CHECK(fs::status(directory / key_file).permissions() == fs::perms{0600});
  must(load_credentials(directory));

  const auto key = parent.read(directory / key_file);
  fs::remove(directory / authority_file);
  fs::remove(directory / certificate_file);
  CHECK(error_of(make_certificates(directory)).code == Errc::already_exists);
  CHECK(parent.read(directory / key_file) == key);
  CHECK(std::distance(fs::directory_iterator{directory}, {}) == 1);
}

TEST_CASE("a fault in the certificates is reported with its file") {
  const Certificates own;
  const Certificates other;
  const auto file = GENERATE(authority_file, certificate_file, key_file);
  const auto complaint = [&] {
    const auto error = error_of(load_credentials(own.path()));
    CHECK(error.code == Errc::invalid_config);
    return error.message;
  };
  fs::copy_file(other / file, own / file, fs::copy_options::overwrite_existing);
  CHECK_THAT(complaint(), Contains(own / (file == key_file ? key_file : certificate_file)));
  own.write(file, "nonsense");
  CHECK_THAT(complaint(), Contains(own / file));
  fs::remove(own / file);
  CHECK_THAT(complaint(), Contains(own / file) && Contains("No such file"));
}

TEST_CASE("a key that everyone can read is refused") {
  const Certificates certificates;
  fs::permissions(certificates / key_file, fs::perms{0644});
  CHECK_THAT(error_of(load_credentials(certificates.path())).message, Contains("mode 600"));
}

TEST_CASE("an address needs a host and a port") {
  CHECK(must(split_address("[::1]:80")).host == "::1");
  CHECK(must(split_address("node:0")).port == 0);
  for (const auto* address : {"", "80", ":80", "a:", "a:b", "a:-1", "a:65536", "a:1 ", "::1:80"}) {
    CHECK(error_of(split_address(address)).code == Errc::invalid_config);
  }
}

TEST_CASE_METHOD(Pair, "a message that is cut short is refused, however deep the cut") {
  auto bytes = must(encode(caf::make_message(
      std::uint64_t{1}, pack(request::Exec{{.argv = {"rm", "-r", "build/tmp"}}}))));
  must(decode(client.system(), bytes));
  CHECK_FALSE(decode(client.system(), bytes + "x"));
  while (!bytes.empty()) {
    bytes.pop_back();
    CHECK_FALSE(decode(client.system(), bytes));
  }
}

TEST_CASE_METHOD(Pair, "every request and reply crosses, inside another message") {
  const auto crosses = [&]<class T>(T value) {
    const auto sent = caf::make_message(caf::atom("tag"), pack(std::move(value)));
    const auto echo = must(client.ask(peer, sent).get());
    return echo.template get_as<caf::message>(1).template match_elements<T>();
  };
  [&]<class... Types>(TypeList<Types...>) {
    CHECK((crosses(Types{}) && ...));
  }(detail::WireTypes{});
}

TEST_CASE_METHOD(Pair, "a sandbox's reference crosses without its actor") {
  const auto actor = client.system().spawn([] { return caf::behavior{[](int) {}}; });
  const SandboxRef sent{caf::actor_cast<SandboxActor>(actor), "session", "uid"};
  const auto echo = must(client.ask(peer, pack(sent)).get());
  CHECK(echo.get_as<SandboxRef>(0).uid == "uid");
  CHECK(!echo.get_as<SandboxRef>(0).actor);
  CHECK(error_of(client.ask(peer, caf::make_message(actor)).get()).code == Errc::internal);
}

TEST_CASE_METHOD(Pair, "a typed error crosses unchanged, and only the first reply counts") {
  CHECK(error_of(client.ask(peer, "fail").get()) == typed_error);
  CHECK_THAT(error_of(client.ask(peer, "drop").get()).message, Contains("dropped"));
  CHECK(client.reaches(peer));
}

TEST_CASE_METHOD(Pair, "two nodes can first ask each other at the same moment") {
  const auto back = client.listen();
  auto there = client.ask(peer, "there");
  must(server.ask(back, "back").get());
  must(there.get());
}

TEST_CASE_METHOD(Pair, "a large message holds up only those of its own order") {
  const auto large = noise(std::size_t{32} << 20);
  const auto request = caf::make_message(std::string{"large"}, large);
  // Asked on the network's thread, all four wait before any is sent.
  using Reply = std::future<Result<caf::message>>;
  std::promise<std::array<Reply, 4>> asked;
  client.peers().ask(peer, "", caf::make_message(std::string{"first"}), [&](const auto& /*reply*/) {
    asked.set_value({client.ask(peer, request, "a"), client.ask(peer, "behind", "", "a"),
                     client.ask(peer, "medium", noise(100'000), "b"),
                     client.ask(peer, "small", "", "c")});
  });
  auto [transfer, behind, medium, small] = asked.get_future().get();
  must(behind.get());
  REQUIRE(transfer.wait_for(0s) == std::future_status::ready);
  CHECK((must(transfer.get()).get_as<std::string>(1) == large));
  CHECK(server.notes() == "first\nsmall\nmedium\nlarge\nbehind\n");
}

TEST_CASE("no more than a window of a large message is on its way") {
  std::deque<Frame> wire;
  Framer sender{[&](Frame frame) { wire.push_back(std::move(frame)); }};
  Framer receiver{[&](Frame credit) { must(sender.receive(std::move(credit))); }};
  const auto large = noise(window_bytes * 4);
  must(sender.send({.number = 1, .bytes = large}));
  std::optional<Parcel> whole;
  CHECK(wire.size() * piece_bytes == window_bytes);
  for (; !wire.empty(); wire.pop_front()) {
    CHECK(wire.size() * piece_bytes <= window_bytes);
    whole = must(receiver.receive(wire.front()));
  }
  CHECK((whole.value_or(Parcel{}).bytes == large));

  CHECK_FALSE(receiver.receive({{.number = 2, .bytes = "x"}, max_parcel_bytes + 1}));
  CHECK_FALSE(sender.receive({{.number = 3, .bytes = "too long"}, 2}));
}

TEST_CASE_METHOD(Pair, "messages of any size keep their order and their bytes") {
  std::mt19937 random{11};
  const auto bytes = noise(std::size_t{1} << 18);
  std::vector<std::pair<std::size_t, std::future<Result<caf::message>>>> echoes;
  std::string expected;
  for (int index = 0; index < 200; ++index) {
    const std::size_t size = random() % (std::size_t{1} << (random() % 19));
    echoes.emplace_back(size, client.ask(peer, std::to_string(index), bytes.substr(0, size), "a"));
    expected += fmt::format("{}\n", index);
  }
  for (auto& [size, echo] : echoes) {
    CHECK((must(echo.get()).get_as<std::string>(1) == bytes.substr(0, size)));
  }
  CHECK(server.notes() == expected);
}

TEST_CASE_METHOD(Pair, "stopping answers open requests and later ones, and the peer hears") {
  auto hanging = client.ask(peer, "hang");
  REQUIRE(server.will_note("hang"));
  client.peers().stop();
  CHECK(error_of(hanging.get()).code == Errc::cancelled);
  CHECK(error_of(client.ask(peer, "late").get()).code == Errc::cancelled);
  CHECK(server.will_note("gone client"));
}

TEST_CASE_METHOD(Pair, "a peer's old connection is gone before its new one is served") {
  REQUIRE(client.reaches(peer));
  must(Node{"client", certificates.path()}.ask(peer, "again").get());
  CHECK_THAT(server.notes(), Catch::StartsWith("ping\ngone client\nagain\n"));
}

TEST_CASE_METHOD(Pair, "another node at a peer's address is not asked") {
  const auto error = error_of(client.ask({"earlier", peer.address}, "ping").get());
  CHECK(error.code == Errc::node_unavailable);
  CHECK_THAT(error.message, Contains("node server answers at that address"));
  CHECK(error_of(server.ask(peer, "ping").get()).code == Errc::node_unavailable);
  CHECK(error_of(client.ask({"server", "nonsense"}, "ping").get()).code == Errc::node_unavailable);
  CHECK(server.notes().empty());
}

TEST_CASE_METHOD(Pair, "a port that is taken is reported") {
  CHECK_THAT(error_of(client.peers().listen(peer.address)).message,
             Contains(peer.address) && Contains("in use"));
}

TEST_CASE_METHOD(Pair, "nodes of different message versions refuse each other clearly") {
  Node newer{"newer", certificates.path(), 9999};
  const auto error = error_of(newer.ask(peer, "ping").get());
  CHECK(error.code == Errc::node_unavailable);
  CHECK_THAT(error.message, Contains(fmt::format("have version {}, and", message_version)) &&
                                Contains("have version 9999."));
  CHECK(server.will_note("its messages have version 9999"));
  CHECK_THAT(server.notes(), !Contains("ping"));

  Application application{certificates.path()};
  CHECK_THAT(error_of(remote_supervisor(application.system, newer.listen().address, 60s)).message,
             Contains("its messages have version 9999"));
}

TEST_CASE_METHOD(Pair, "a caller with no certificate or a foreign one is refused") {
  const Certificates foreign;
  REQUIRE(client.reaches(peer));
  SECTION("none") {
    CHECK_FALSE(Stranger{peer, {}}.is_greeted());
    CHECK(server.will_note("did not return a certificate"));
  }
  SECTION("a foreign one") {
    CHECK_FALSE(Stranger{peer, foreign.path()}.is_greeted());
    CHECK(server.will_note("not this cluster's"));
  }
  CHECK(Stranger{peer, certificates.path()}.is_greeted());
  CHECK(client.reaches(peer));
}

TEST_CASE_METHOD(Pair, "a node with a foreign certificate is not asked") {
  const Certificates foreign;
  Node impostor{"server", foreign.path()};
  const auto address = impostor.listen();
  const auto error = error_of(client.ask(address, "secret").get());
  CHECK(error.code == Errc::node_unavailable);
  CHECK_THAT(error.message, Contains("not this cluster's"));
  CHECK_THAT(impostor.notes(), !Contains("secret"));

  Application application{certificates.path()};
  CHECK_THAT(error_of(remote_supervisor(application.system, address.address, 60s)).message,
             Contains("certificates"));
}

TEST_CASE_METHOD(Pair, "garbage closes only its own connection") {
  auto hanging = client.ask(peer, "hang");
  REQUIRE(server.will_note("hang"));
  for (const auto& garbage : {std::string{"GET / HTTP/1.1\r\nHost: node\r\nAccept: */*\r\n\r\n"},
                              std::string(64, '\0'), noise(4096)}) {
    const auto socket = connect_to(peer);
    REQUIRE(::write(socket.get(), garbage.data(), garbage.size()) > 0);
    CHECK(is_closed_within(socket, 60s));

    Stranger trusted{peer, certificates.path()};
    trusted.say(garbage);
    CHECK(is_closed_within(trusted.socket(), 60s));
  }
  CHECK(client.reaches(peer));
  CHECK(hanging.wait_for(0s) == std::future_status::timeout);
}

TEST_CASE_METHOD(Pair, "silent connections cost no CPU, are bounded, and are closed") {
  const FarNode far{certificates.path()};
  auto hanging = client.ask(far.peer(), "hang");
  REQUIRE(client.reaches(far.peer()));
  std::list<Fd> silent;
  while (silent.size() <= Door::max_strangers) {
    silent.push_back(connect_to(far.peer()));
  }
  CHECK(is_closed_within(silent.front(), Door::handshake_limit / 2));
  CHECK(server.reaches(far.peer()));
  REQUIRE(::write(silent.back().get(), "\x16\x03", 2) == 2);
  const Stranger trusted{far.peer(), certificates.path()};

  const auto before = far.cpu_time();
  CHECK_FALSE(is_closed_within(silent.back(), 0s));
  for (const auto& socket : silent) {
    CHECK(is_closed_within(socket, 60s));
  }
  CHECK(is_closed_within(trusted.socket(), 60s));
  CHECK(far.cpu_time() - before < 300ms);
  // Heartbeats have meanwhile kept an idle connection open.
  CHECK(hanging.wait_for(500ms) == std::future_status::timeout);
}

TEST_CASE_METHOD(Pair, "a killed peer is unavailable at once, and is reached when it is back") {
  std::optional<FarNode> far{certificates.path()};
  const auto address = far->peer();
  auto hanging = client.ask(address, "hang");
  REQUIRE(client.reaches(address));
  far.reset();
  REQUIRE(hanging.wait_for(2s) == std::future_status::ready);
  const auto lost = error_of(hanging.get());
  CHECK(lost.code == Errc::node_unavailable);
  CHECK_THAT(lost.message, Contains("may or may not have run"));
  CHECK_THAT(error_of(client.ask(address, "ping").get()).message, Contains("Connection refused"));

  far.emplace(certificates.path(), address.address);
  CHECK(must(client.ask(address, "notes").get()).get_as<std::string>(0) == "notes\n");
}

TEST_CASE_METHOD(Pair, "a stopped peer is unavailable within 5 s, and resumes with nothing stale") {
  const FarNode far{certificates.path()};
  auto hanging = client.ask(far.peer(), "hang");
  REQUIRE(client.reaches(far.peer()));
  far.stop();
  const auto limit = deadline_after(5s);
  std::array requests{std::move(hanging), client.ask(far.peer(), "stale"),
                      client.ask(far.peer(), "stale", noise(std::size_t{4} << 20)),
                      server.ask(far.peer(), "stale")};
  for (auto& request : requests) {
    REQUIRE(request.wait_until(limit) == std::future_status::ready);
    CHECK(error_of(request.get()).code == Errc::node_unavailable);
  }
  far.resume();
  const auto notes = must(client.ask(far.peer(), "notes").get()).get_as<std::string>(0);
  CHECK_THAT(notes, Contains("gone client") && !Contains("stale"));
}

TEST_CASE("a program that a node starts inherits none of its descriptors") {
  const auto inheritable = [] {
    std::set<int> found;
    for (const auto& entry : fs::directory_iterator{"/proc/self/fd"}) {
      if (const int fd = std::stoi(entry.path().filename()); ::fcntl(fd, F_GETFD) == 0) {
        found.insert(fd);
      }
    }
    return found;
  };
  const auto before = inheritable();
  Pair pair;
  const auto stranger = connect_to(pair.peer);
  REQUIRE(pair.client.reaches(pair.peer));
  CHECK(inheritable() == before);
}

TEST_CASE_METHOD(Pair, "connections that end leave no descriptor behind") {
  const auto descriptors = [] {
    return std::distance(fs::directory_iterator{"/proc/self/fd"}, {});
  };
  const auto before = descriptors();
  for (int round = 0; round < 5; ++round) {
    CHECK(Node{"passing", certificates.path()}.reaches(peer));
    CHECK_FALSE(client.reaches({"other", peer.address}));
  }
  CHECK(eventually([&] { return descriptors() == before; }));
}

TEST_CASE_METHOD(Pair, "an application cannot shut a node down, and hears when it has gone") {
  Application application{certificates.path()};
  const auto supervisor = must(remote_supervisor(application.system, peer.address, 60s));
  CHECK(error_of(application.ask(supervisor, pack(request::Shutdown{}))).code ==
        Errc::permission_denied);
  CHECK(error_of(application.ask(supervisor, caf::make_message(1, 2))).code ==
        Errc::invalid_argument);
  server.peers().stop();
  CHECK(error_of(application.ask(supervisor, pack(request::List{}))).code ==
        Errc::node_unavailable);
  REQUIRE(eventually([&] { return supervisor->getf(caf::abstract_actor::is_terminated_flag); }));
  CHECK(error_of(remote_supervisor(application.system, peer.address, 60s)).code ==
        Errc::node_unavailable);
  CHECK(error_of(remote_supervisor(client.system(), peer.address)).code == Errc::invalid_config);
}
