#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>

#include <hutch/messages/protocol/wire.hpp>
#include <support/checks.hpp>

using namespace hutch;
using namespace std::chrono_literals;

namespace {

struct Wire {
  struct Config : caf::actor_system_config {
    Config() { hutch::add_message_types(*this); }
  } config;
  caf::actor_system system{config};

  // Given a whole message, CAF's archives drop its error. `save` and `load` return it.
  std::vector<char> encode(const caf::message& message) {
    std::vector<char> bytes;
    caf::binary_serializer sink{system, bytes};
    REQUIRE_FALSE(message.save(sink));
    return bytes;
  }

  caf::message carry(const caf::message& message) {
    const auto bytes = encode(message);
    caf::message arrived;
    caf::binary_deserializer source{system, bytes};
    REQUIRE_FALSE(arrived.load(source));
    return arrived;
  }

  template <class... Types>
  bool carries_all(TypeList<Types...> /*list*/) {
    return (carry(pack(Types{})).template match_elements<Types>() && ...);
  }
};

}  // namespace

TEST_CASE_METHOD(Wire, "every request and reply can cross to another process") {
  CHECK(carries_all(detail::WireTypes{}));
}

TEST_CASE_METHOD(Wire, "a request arrives with every field") {
  const request::Exec sent{{.argv = {"a", std::string{"\0\xff", 2}},
                            .env = {{"K", "v"}},
                            .timeout = 1500ms,
                            .terminal = TerminalSize{100, 30}},
                           {.wake = false, .ticket = 7}};
  const auto arrived = carry(pack(sent)).get_as<request::Exec>(0);
  CHECK(arrived.command.argv == sent.command.argv);
  CHECK(arrived.command.env == sent.command.env);
  CHECK(arrived.command.timeout == 1500ms);
  CHECK(arrived.command.terminal->rows == 30);
  CHECK_FALSE(arrived.terms.wake);
  CHECK(arrived.terms.ticket == 7);
}

TEST_CASE_METHOD(Wire, "output, times and fractions arrive exactly") {
  const OutputBatch batch{.chunks = {{OutputStream::err, Bytes{"abc"}}}};
  CHECK(carry(pack(batch)).get_as<OutputBatch>(0).chunks.at(0).data.view() == "abc");
  const SandboxInfo info{.created_at = Time::clock::now(), .limits = {.cpus = 0.3}};
  const auto arrived = carry(pack(info)).get_as<SandboxInfo>(0);
  CHECK(arrived.created_at == info.created_at);
  CHECK(arrived.limits == info.limits);
}

TEST_CASE_METHOD(Wire, "input arrives as the kind that was sent") {
  const request::SendInput sent{input::Scroll{Point{3, 4}, ScrollDirection::left}};
  const auto arrived =
      std::get<input::Scroll>(carry(pack(sent)).get_as<request::SendInput>(0).input);
  CHECK(arrived.at->y == 4);
  CHECK(arrived.direction == ScrollDirection::left);
}

TEST_CASE_METHOD(Wire, "an error arrives unchanged") {
  const Error sent{Errc::not_ready, "why", Errc::timeout, "feature"};
  const auto arrived = carry(caf::make_message(to_caf_error(sent)));
  CHECK(from_caf_error(arrived.get_as<caf::error>(0)) == sent);
}

TEST_CASE_METHOD(Wire, "a request that is cut short is refused") {
  std::vector<char> bytes;
  request::Exec request{{.argv = {"a", "b"}}};
  REQUIRE_FALSE(caf::binary_serializer{system, bytes}(request));
  while (!bytes.empty()) {
    bytes.pop_back();
    CHECK(caf::binary_deserializer{system, bytes}(request));
  }
}

TEST_CASE_METHOD(Wire, "no part of a message that is cut short reaches an actor") {
  auto bytes = encode(pack(request::Exec{{.argv = {"a", "b"}}}));
  while (!bytes.empty()) {
    bytes.pop_back();
    caf::message arrived;
    std::ignore = caf::binary_deserializer{system, bytes}(arrived);
    CHECK(arrived.empty());
  }
}

TEST_CASE("a printed message shows no secret") {
  const auto text = caf::to_string(pack(request::SetEnv{{.env = {{"TOKEN", "secret"}}}}));
  CHECK_THAT(text, !Catch::Contains("secret"));
}
