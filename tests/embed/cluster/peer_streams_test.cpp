#include <hutch/supervisor/cluster/node/peer_streams.hpp>
#include <support/catch.hpp>

using namespace hutch;
using namespace hutch::cluster;

namespace {

PeerFilter only(const std::string& meant) {
  return [meant](const std::string& peer) { return peer == meant; };
}

}  // namespace

TEST_CASE("a stream that was closed for a peer is remembered until the peer closes it too") {
  PeerStreams streams;
  streams.on_reply("gone", {}, pack(Opened{1}));
  streams.on_reply("gone", {}, pack(Subscribed{2}));
  streams.on_reply("here", {}, pack(Opened{2}));
  CHECK(streams.close_for_peer(only("gone")).size() == 2);

  CHECK(streams.uses_closed(pack(request::WriteStream{1})));
  CHECK(streams.uses_closed(pack(request::NextOutput{2})));
  CHECK_FALSE(streams.uses_closed(pack(request::WriteStream{2})));
  CHECK_FALSE(streams.uses_closed(pack(request::CloseStream{1})));
  CHECK_FALSE(streams.uses_closed(pack(request::GetStatus{})));

  streams.on_request(pack(request::CloseStream{1}));
  streams.on_request(pack(request::Unsubscribe{2}));
  CHECK_FALSE(streams.has_closed());
}

TEST_CASE("a subscription whose last batch goes unheard counts as closed for its peer") {
  PeerStreams streams;
  streams.on_reply("gone", {}, pack(Subscribed{1}));
  if (GENERATE(false, true)) {
    streams.close_for_peer(only("gone"));
  }
  streams.on_reply("", {.reads = 1}, pack(OutputBatch{.result = ExecResult{}}));
  CHECK(streams.empty());
  CHECK(streams.uses_closed(pack(request::NextOutput{1})));
}

TEST_CASE("a stream that no peer has heard of is not remembered") {
  PeerStreams streams;
  streams.on_reply("", {}, pack(Opened{1}));
  CHECK(streams.close_for_peer(only("")).size() == 1);
  CHECK_FALSE(streams.has_closed());
}

TEST_CASE("of too many streams closed for peers, the oldest is forgotten") {
  PeerStreams streams;
  for (StreamId id = 1; id <= max_closed_streams + 1; ++id) {
    streams.on_reply("gone", {}, pack(Opened{id}));
    streams.close_for_peer(only("gone"));
  }
  CHECK_FALSE(streams.uses_closed(pack(request::ReadStream{1})));
  CHECK(streams.uses_closed(pack(request::ReadStream{2})));
}
