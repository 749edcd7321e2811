// Nothing here opens a socket or looks up a name.
#include <random>

#include <hutch/providers/parts/network/http_head.hpp>
#include <hutch/providers/parts/network/policy.hpp>
#include <hutch/providers/parts/network/proxy.hpp>
#include <support/checks.hpp>

namespace hutch::test {
namespace {

using namespace net;
using Catch::Contains;

void check_kind(AddressKind kind, std::initializer_list<const char*> addresses) {
  for (const char* text : addresses) {
    INFO(text);
    CHECK(to_string(classify(parse_address(text).value())) == to_string(kind));
  }
}

bool allowed(const HostRules& rules, std::string_view endpoint) {
  return allows(must(parse_host_rules(rules)), must(parse_endpoint(endpoint)));
}

IpAddress at(const char* text) {
  return parse_address(text).value();
}

}  // namespace

TEST_CASE("an address is classified in every spelling") {
  check_kind(AddressKind::loopback,
             {"127.0.0.1", "127.255.0.9", "127.1", "2130706433", "0x7f000001", "0177.0.0.1", "::1",
              "::ffff:127.0.0.1", "::ffff:7f00:1", "64:ff9b::7f00:1", "2002:7f00:1::"});
  check_kind(AddressKind::site, {"10.0.0.1", "172.16.0.0", "172.31.255.255", "192.168.1.1",
                                 "100.64.0.1", "100.127.255.255", "fc00::1", "fd00:ec2::254"});
  check_kind(AddressKind::link_local, {"169.254.169.254", "0xa9fea9fe", "::ffff:169.254.0.1",
                                       "fe80::1", "febf::1", "168.63.129.16"});
  check_kind(AddressKind::reserved,
             {"0.0.0.0", "0", "::", "224.0.0.1", "255.255.255.255", "192.0.2.1", "198.19.0.1",
              "ff02::1", "::8.8.8.8", "2001::1", "2001:db8::1", "64:ff9b:1::1"});
  check_kind(AddressKind::global, {"8.8.8.8", "172.15.255.255", "172.32.0.0", "100.128.0.0",
                                   "223.255.255.255", "2606:4700::1", "64:ff9b::8.8.8.8"});
}

TEST_CASE("a rule matches its hosts and ports, and no others") {
  CHECK(allowed({"example.org"}, "EXAMPLE.org.:8080"));
  CHECK_FALSE(allowed({"example.org"}, "www.example.org:80"));
  CHECK(allowed({"example.org:443"}, "example.org:443"));
  CHECK_FALSE(allowed({"example.org:443"}, "example.org:80"));
  CHECK(allowed({"*.example.org"}, "a.b.example.org:1"));
  CHECK_FALSE(allowed({"*.example.org"}, "example.org:1"));
  CHECK_FALSE(allowed({"*.example.org"}, "badexample.org:1"));
  CHECK_FALSE(allowed({"*.example.org"}, "a.example.org.evil.test:1"));
  CHECK(allowed({"127.0.0.1:80"}, "0x7f.1:80"));
  CHECK(allowed({"::1"}, "[0:0::1]:80"));
  CHECK_FALSE(allowed({}, "example.org:80"));
}

TEST_CASE("a star allows public hosts only") {
  CHECK(allowed({"*"}, "example.org:22"));
  CHECK(allowed({"*:443"}, "8.8.8.8:443"));
  CHECK_FALSE(allowed({"*:443"}, "8.8.8.8:53"));
  for (const char* endpoint :
       {"127.1:80", "[::ffff:10.0.0.1]:80", "169.254.169.254.:80", "0:80", "[::]:80"}) {
    CHECK_FALSE(allowed({"*"}, endpoint));
  }
}

TEST_CASE("a malformed rule is refused with an example") {
  for (const char* rule : {"", "https://example.org", "example.org/path", "example.org:", "a:0",
                           "a:65536", "a:+1", "a b", "*example.org", "a.*.org", "*.", "*.10.0.0.1",
                           "10.0.0.0/8", "a..b", "[a]", "1.2.3.999", "bücher.example", "u@a"}) {
    INFO(rule);
    CHECK_THAT(error_of(parse_host_rule(rule)).message, Contains("example.org:443"));
  }
}

TEST_CASE("rules are within others only if they allow nothing more") {
  must(check_within({"a.example.org:443", "*.b.example.org", "*.example.org"}, {"*.example.org"}));
  must(check_within({"*:80", "*.org", "8.8.8.8"}, {"*"}));
  must(check_within({}, {}));
  CHECK(error_of(check_within({"*"}, {"*.org"})).code == Errc::permission_denied);
  CHECK_FALSE(check_within({"*.example.org"}, {"example.org"}));
  CHECK_FALSE(check_within({"example.org"}, {"*.example.org"}));
  CHECK_FALSE(check_within({"example.org"}, {"example.org:443"}));
  CHECK_THAT(error_of(check_within({"a.org", "10.0.0.1"}, {"*"})).message, Contains("10.0.0.1"));
}

TEST_CASE("a name may lead only to public or listed addresses") {
  Policy policy{.granted = must(parse_host_rules({"*", "10.0.0.7:80"}))};
  const auto name = must(parse_endpoint("example.org:80"));
  CHECK(must(policy.usable(name, {at("10.0.0.1"), at("8.8.8.8"), at("10.0.0.7")})) ==
        std::vector{at("8.8.8.8"), at("10.0.0.7")});
  CHECK_THAT(error_of(policy.usable(name, {at("169.254.169.254")})).message,
             Contains("link-local") && Contains("--allow 169.254.169.254:80"));
  policy.narrowed = must(parse_host_rules({"example.org"}));
  CHECK_THAT(error_of(policy.usable(name, {at("10.0.0.7")})).message, Contains("session's own"));
}

TEST_CASE("only a listed spelling of loopback goes through the proxy") {
  CHECK(proxy_environment({"*"}, "box").at("no_proxy") == "0.0.0.0,box,localhost,127.0.0.1,::1");
  CHECK(proxy_environment({"127.1:8080"}, "box").at("no_proxy") == "0.0.0.0,box,localhost,::1");
}

TEST_CASE("a request goes on with the URL's host and without the proxy's headers") {
  const auto request = must(parse_request_head(
      "POST HTTP://Example.org?q#top HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\n"
      "Connection: X-Hop, Content-Length\r\nX-Hop: 1\r\nContent-Length: 2\r\nAccept: */*\r\n\r\n"));
  CHECK(forwarded(request, {}) ==
        "POST /?q HTTP/1.1\r\nHost: example.org\r\nContent-Length: 2\r\nAccept: */*\r\n"
        "Connection: close\r\n\r\n");
}

TEST_CASE("a request that could be read in two ways is refused") {
  for (const std::string headers :
       {"Content-Length: 1\r\nContent-Length: 1", "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Content-Length: -1", "Content-Length : 1", "Transfer-Encoding: gzip", "A: b\r\n folded",
        "A: b\rContent-Length: 1", "no-colon"}) {
    INFO(headers);
    CHECK_FALSE(parse_request_head("POST http://a.test/ HTTP/1.1\r\n" + headers + "\r\n\r\n"));
  }
  for (const std::string line :
       {"GET / HTTP/1.1", "GET http://a.test@b.test/ HTTP/1.1", "GET http://a.test\\b/ HTTP/1.1",
        "GET http://a.test/ b HTTP/1.1", "CONNECT a.test HTTP/1.1", "GET http://a.test/", ""}) {
    INFO(line);
    CHECK_FALSE(parse_request_head(line + "\r\n\r\n"));
  }
}

TEST_CASE("a chunked body ends at the same byte however it is cut") {
  const std::string body = "5;x=y\r\n0\r\n\r\n\r\nA\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n";
  const std::string bytes = body + "GET http://next.test/ HTTP/1.1\r\n\r\n";
  std::mt19937 random{1};
  for (int round = 0; round < 200; ++round) {
    auto framing = Framing::chunked();
    std::size_t taken = 0;
    while (!framing.done()) {
      taken += framing.take(std::string_view{bytes}.substr(taken, 1 + random() % 20)).value();
    }
    REQUIRE(taken == body.size());
  }
  for (const char* bad : {"\r\n", "1\nx", "1\r\nxx", "-1\r\n", "fffffffffffffffff", "1;a\n"}) {
    CHECK_FALSE(Framing::chunked().take(bad));
  }
}

TEST_CASE("an upstream proxy's password is sent to it, and shown in no error") {
  CHECK(must(parse_upstream("http://Aladdin:open%20sesame@proxy.test:3128/")).authorization ==
        "Proxy-Authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==\r\n");
  const auto error = error_of(validate(ProxyOptions{.upstream = "socks5://me:secret@proxy.test"}));
  CHECK(error.code == Errc::invalid_config);
  CHECK_THAT(error.message, !Contains("secret"));
}

}  // namespace hutch::test
