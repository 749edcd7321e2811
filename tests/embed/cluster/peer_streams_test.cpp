#include <hutch/supervisor/cluster/node/peer_streams.hpp>
#include <support/catch.hpp>

using namespace hutch;
using namespace hutch::cluster;

namespace {

PeerFilter only(const std::string& meant) {
  return [meant](const std::string& peer) { return peer == meant; };
}

}  // namespace

TEST_CASE("a loan is remembered as recalled until its peer closes it") {
  PeerStreams streams;
  streams.on_reply("gone", {}, pack(Opened{1}));
  streams.on_reply("gone", {}, pack(Subscribed{2}));
  streams.on_reply("here", {}, pack(Opened{2}));
  CHECK(streams.close_for_peer(only("gone")).size() == 2);

  CHECK(streams.is_recalled(pack(request::WriteStream{1})));
  CHECK(streams.is_recalled(pack(request::NextOutput{2})));
  CHECK_FALSE(streams.is_recalled(pack(request::WriteStream{2})));
  CHECK_FALSE(streams.is_recalled(pack(request::CloseStream{1})));
  CHECK_FALSE(streams.is_recalled(pack(request::GetStatus{})));

  streams.on_request(pack(request::CloseStream{1}));
  streams.on_request(pack(request::Unsubscribe{2}));
  CHECK_FALSE(streams.has_recalled());
}

TEST_CASE("a subscription whose last batch goes unheard counts as recalled") {
  PeerStreams streams;
  streams.on_reply("gone", {}, pack(Subscribed{1}));
  if (GENERATE(false, true)) {
    streams.close_for_peer(only("gone"));
  }
  streams.on_reply("", {.reads = 1}, pack(OutputBatch{.result = ExecResult{}}));
  CHECK(streams.empty());
  CHECK(streams.is_recalled(pack(request::NextOutput{1})));
}

TEST_CASE("a loan that no peer has heard of is not remembered") {
  PeerStreams streams;
  streams.on_reply("", {}, pack(Opened{1}));
  CHECK(streams.close_for_peer(only("")).size() == 1);
  CHECK_FALSE(streams.has_recalled());
}

TEST_CASE("of too many recalled loans, the oldest is forgotten") {
  PeerStreams streams;
  for (StreamId id = 1; id <= max_recalled_loans + 1; ++id) {
    streams.on_reply("gone", {}, pack(Opened{id}));
    streams.close_for_peer(only("gone"));
  }
  CHECK_FALSE(streams.is_recalled(pack(request::ReadStream{1})));
  CHECK(streams.is_recalled(pack(request::ReadStream{2})));
}
