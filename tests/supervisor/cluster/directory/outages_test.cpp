#include <atomic>
#include <csignal>
#include <cstdlib>
#include <mock/mock_server.hpp>

#include <fmt/core.h>

#include <hutch/platform/http_client/http_client.hpp>
#include <hutch/platform/posix/reactor.hpp>
#include <hutch/providers/parts/fence_page.hpp>

#include "member.hpp"

namespace hutch::test {
namespace {

using namespace std::chrono_literals;
using cluster::Directory;

cluster::DirectoryOptions hasty(cluster::DirectoryOptions options) {
  options.patience = 1s;
  return options;
}

/// Makes NAME.pem and NAME.key: a certificate for loopback, which is its own authority.
void make_certificate(const TemporaryDirectory& folder, std::string_view name) {
  const auto command = fmt::format(
      "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={1} "
      "-addext subjectAltName=IP:127.0.0.1 -out '{0}/{1}.pem' -keyout '{0}/{1}.key' 2>/dev/null",
      folder.path().native(), name);
  REQUIRE(std::system(command.c_str()) == 0);
}

TEST_CASE("options that cannot work are refused before etcd is asked") {
  const auto [options, words] = GENERATE(table<cluster::DirectoryOptions, std::string>({
      {cluster::DirectoryOptions{}, "at least one"},
      {{.endpoints = {"127.0.0.1:2379"}}, "not a URL"},
      {{.endpoints = {"http://127.0.0.1:2379/v3"}}, "not a URL"},
      {{.endpoints = {"http://127.0.0.1:2379"}, .ca_file = "ca.pem"}, "not https"},
      {{.endpoints = {"https://127.0.0.1:2379"}, .ca_file = "/nowhere.pem"}, "/nowhere.pem"},
      {{.endpoints = {"https://127.0.0.1:2379"}, .cert_file = "a.pem"}, "together"},
      {{.endpoints = {"http://127.0.0.1:2379"}, .takeover_time = 1s}, "takeover time"},
  }));
  const Error error = error_of(Directory::open(options));
  CHECK(error.code == Errc::invalid_config);
  CHECK_THAT(error.message, Catch::Contains(words));
}

TEST_CASE("a restart of etcd fails calls clearly, and costs no lease, session or watch") {
  PrivateEtcd etcd;
  Member a{patient(etcd.urls(), 6s), "a"};
  must(a.watch());
  const auto session = a.claim("a", "s");

  etcd.stop();
  const Error error = error_of(Member{hasty(patient(etcd.urls()))}.find("s"));
  CHECK(error.code == Errc::node_unavailable);
  CHECK_THAT(error.message, Catch::Contains("etcd") && Catch::Contains(etcd.url()));

  etcd.start();
  REQUIRE(a.renews());
  CHECK(a.renewals().back().term == 1);
  CHECK(must(a.find("s")).value().revision == session.revision);
  const Member b{patient(etcd.urls()), "b"};
  CHECK(eventually([&] { return a.node("b").alive; }));
}

TEST_CASE("calls, renewals and the watch move on from a member that dies or hangs") {
  const int signal = GENERATE(SIGKILL, SIGSTOP);
  const PrivateEtcd etcd{{.members = 3}};
  auto options = patient(etcd.urls(), 6s);
  options.patience = 4s;
  Member a{patient({etcd.url(1), etcd.url(2)}), "a"};
  Member b{options, "b"};
  must(b.watch());
  a.claim("a", "s");

  etcd.signal(signal, 0);
  CHECK(eventually([&] { return b.find("s").value_or(std::nullopt).has_value(); }));
  REQUIRE(b.renews());
  CHECK(b.renewals().back().term == 1);
  a.directory().report({.sessions = 7});
  CHECK(eventually([&] { return b.node("a").record.load.sessions == 7; }));
}

TEST_CASE("a deposed leader whose disk has stalled cannot extend a node's deadline") {
  const PrivateEtcd etcd{{.members = 3, .launcher = traceable()}};
  const auto leader = etcd.leader();
  const std::vector followers{etcd.url((leader + 1) % 3), etcd.url((leader + 2) % 3)};
  Member stranded{patient({etcd.url(leader)}, 6s), "stranded"};
  const Member moving_on{patient({etcd.url(leader), followers[0], followers[1]}, 12s), "moving-on"};
  auto quick = patient(followers);
  quick.patience = 4s;
  Member observer{quick};
  must(observer.watch());

  const auto stall = etcd.stall_disk(leader);
  stranded.directory().report({.sessions = 1});  // This gives the leader something to sync.
  REQUIRE(eventually([&] { return !observer.node("stranded").alive; }));
  CHECK(stranded.renewals().back().deadline < boot_time());

  REQUIRE(moving_on.renews());
  CHECK(moving_on.renewals().back().term == 1);
}

TEST_CASE("a keepalive does not count if a new leader is elected before it is confirmed") {
  const PrivateEtcd etcd;
  std::atomic<bool> deposed = false;
  std::atomic<int> stale_answers = 0;
  const MockServer member{[&](const MockRequest& request, const MockPeer& peer) {
    if (deposed && request.target.ends_with("keepalive")) {
      ++stale_answers;
      peer.reply(200, R"({"result":{"header":{"raft_term":"1"},"TTL":"6"}})");
    } else {
      peer.reply(200,
                 etcd.post(request.target.substr(std::string_view{"/v3/"}.size()), request.body));
    }
  }};
  const Member a{patient({member.url()}, 6s), "a"};
  REQUIRE(a.renews());
  deposed = true;
  const auto deposed_at = boot_time();
  REQUIRE(eventually([&] { return stale_answers >= 3; }));
  CHECK(a.renewals().back().deadline <= deposed_at + 4s);
}

TEST_CASE("a change that etcd applies and then refuses for its quota is known to be applied") {
  const PrivateEtcd etcd;
  const MockServer crossing{[&](const MockRequest& request, const MockPeer& peer) {
    const auto answer = etcd.post("kv/txn", request.body);
    if (request.body.find("request_put") == std::string::npos) {
      peer.reply(200, answer);
    } else {
      peer.reply(429, R"({"code":8,"message":"etcdserver: mvcc: database space exceeded"})");
    }
  }};
  const Member a{patient(etcd.urls()), "a"};
  Member member{patient({crossing.url()})};
  CHECK(must(member.change(&Directory::claim, "a", new_session("s"))).applied);
  CHECK(error_of(member.change(&Directory::claim, "nobody", new_session("t"))).code ==
        Errc::resource_exhausted);
}

TEST_CASE("an etcd without its JSON gateway is told how to get one") {
  const PrivateEtcd etcd{{.arguments = {"--enable-grpc-gateway=false"}}};
  CHECK_THAT(error_of(Member{hasty(patient(etcd.urls()))}.find("s")).message,
             Catch::Contains("enable-grpc-gateway: true"));
}

TEST_CASE("a change whose answer is lost is applied once, and known to be") {
  const PrivateEtcd etcd;
  const auto reactor = must(Reactor::start());
  const http_client::Client client{*reactor};
  std::atomic<int> transactions = 0;
  const MockServer lossy{[&](const MockRequest& request, const MockPeer& peer) {
    const auto reply = client.fetch(
        {.method = "POST", .url = etcd.url() + request.target, .body = request.body}, {});
    if (!reply || (request.target.ends_with("txn") && transactions++ % 2 == 0)) {
      peer.hang_up();
    } else {
      peer.reply(reply->status, reply->body);
    }
  }};
  Member b{patient(etcd.urls()), "b"};
  const Member a{patient(etcd.urls()), "a"};
  Member unlucky{patient({lossy.url()})};

  const auto claimed = unlucky.claim("a", "s");
  const auto moved = must(unlucky.change(&Directory::hand_over, claimed, a.incarnation("a"), "b"));
  CHECK(moved.applied);
  CHECK(must(b.find("s")).value().record.epoch == 2);
  CHECK(must(unlucky.change(&Directory::erase, moved.current.value())).applied);
  CHECK(transactions == 6);
}

TEST_CASE("a server that is not etcd is named, and an end cancels what is under way") {
  const MockServer other{[](const MockRequest&, const MockPeer& peer) { peer.reply(200, "{}"); }};
  CHECK_THAT(error_of(Member{hasty(patient({other.url()}))}.find("s")).message,
             Catch::Contains("not as etcd"));

  Member member{patient({other.url()})};
  std::vector<std::future<Result<Member::Found>>> calls;
  calls.reserve(100);
  for (int n = 0; n < 100; ++n) {
    calls.push_back(begin<Member::Found>(member.directory(), &Directory::find_session, "s"));
  }
  member.end();
  for (auto& call : calls) {
    REQUIRE(error_of(call.get()).code == Errc::cancelled);
  }
}

TEST_CASE("with TLS, each side must know the other's certificate") {
  const TemporaryDirectory folder;
  make_certificate(folder, "ours");
  make_certificate(folder, "foreign");
  const std::string pem = folder / "ours.pem";
  const std::string key = folder / "ours.key";
  const PrivateEtcd etcd{{.scheme = "https",
                          .arguments = {"--cert-file", pem, "--key-file", key, "--client-cert-auth",
                                        "--trusted-ca-file", pem}}};
  auto options = patient(etcd.urls(), 3s);
  options.ca_file = options.cert_file = pem;
  options.key_file = key;
  Member a{options, "a"};
  must(a.watch());
  a.directory().report({.sessions = 1});
  CHECK(eventually([&] { return a.node("a").record.load.sessions == 1; }));
  CHECK(a.renews());

  auto distrustful = hasty(options);
  distrustful.ca_file = folder / "foreign.pem";
  CHECK_THAT(error_of(Member{distrustful}.find("s")).message, Catch::Contains("certificate"));
  auto stranger = hasty(options);
  stranger.cert_file = folder / "foreign.pem";
  stranger.key_file = folder / "foreign.key";
  CHECK(error_of(Member{stranger}.find("s")).code == Errc::node_unavailable);
}

}  // namespace
}  // namespace hutch::test
