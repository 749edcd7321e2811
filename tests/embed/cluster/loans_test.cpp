#include <hutch/supervisor/cluster/node/loans.hpp>
#include <support/catch.hpp>

using namespace hutch;
using namespace hutch::cluster;

namespace {

PeerFilter only(const std::string& meant) {
  return [meant](const std::string& peer) { return peer == meant; };
}

}  // namespace

TEST_CASE("a loan is remembered as recalled until its peer closes it") {
  Loans loans;
  loans.on_reply("gone", {}, pack(Opened{1}));
  loans.on_reply("gone", {}, pack(Subscribed{2}));
  loans.on_reply("here", {}, pack(Opened{2}));
  CHECK(loans.recall(only("gone")).size() == 2);

  CHECK(loans.is_recalled(pack(request::WriteStream{1})));
  CHECK(loans.is_recalled(pack(request::NextOutput{2})));
  CHECK_FALSE(loans.is_recalled(pack(request::WriteStream{2})));
  CHECK_FALSE(loans.is_recalled(pack(request::CloseStream{1})));
  CHECK_FALSE(loans.is_recalled(pack(request::GetStatus{})));

  loans.on_request(pack(request::CloseStream{1}));
  loans.on_request(pack(request::Unsubscribe{2}));
  CHECK_FALSE(loans.has_recalled());
}

TEST_CASE("a subscription whose last batch goes unheard counts as recalled") {
  Loans loans;
  loans.on_reply("gone", {}, pack(Subscribed{1}));
  if (GENERATE(false, true)) {
    loans.recall(only("gone"));
  }
  loans.on_reply("", {.reads = 1}, pack(OutputBatch{.result = ExecResult{}}));
  CHECK(loans.empty());
  CHECK(loans.is_recalled(pack(request::NextOutput{1})));
}

TEST_CASE("a loan that no peer has heard of is not remembered") {
  Loans loans;
  loans.on_reply("", {}, pack(Opened{1}));
  CHECK(loans.recall(only("")).size() == 1);
  CHECK_FALSE(loans.has_recalled());
}

TEST_CASE("of too many recalled loans, the oldest is forgotten") {
  Loans loans;
  for (StreamId id = 1; id <= max_recalled_loans + 1; ++id) {
    loans.on_reply("gone", {}, pack(Opened{id}));
    loans.recall(only("gone"));
  }
  CHECK_FALSE(loans.is_recalled(pack(request::ReadStream{1})));
  CHECK(loans.is_recalled(pack(request::ReadStream{2})));
}
