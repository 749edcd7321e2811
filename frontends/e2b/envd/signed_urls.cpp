#include <algorithm>

#include <hutch/frontends/e2b/codecs/query.hpp>
#include <hutch/frontends/e2b/codecs/signature.hpp>
#include <hutch/frontends/e2b/envd/signed_urls.hpp>

namespace hutch::e2b {
namespace {

Result<FileGrant> read_grant(Exchange& exchange) {
  const auto& request = exchange.request;
  const auto expiration =
      parse_count("signature_expiration", request.query("signature_expiration"));
  const auto now = Time::clock::to_time_t(Time::clock::now());
  if (!expiration || expiration->value_or(now) < now) {
    return unauthenticated(exchange, "The URL has expired");
  }
  return FileGrant{.path = request.query("path").value_or(""),
                   .write = request.method == "POST",
                   .user = request.query("username").value_or(""),
                   .expiration = *expiration};
}

struct SignedRequest {
  http::Access access;
  FileGrant grant;
  std::string signature;

  /// The one of `uids` whose token made the signature, or an empty text.
  template <class Uids>
  std::string signer_among(const Uids& uids) const {
    const auto found = std::find_if(uids.begin(), uids.end(), [&](const std::string& uid) {
      return http::same_secret(sign(grant, access.sandbox_token(uid)), signature);
    });
    return found == uids.end() ? std::string{} : *found;
  }
};

/// Tries each sandbox's token, in its turn and away from the loop.
Task<Result<std::string>> search_for_signer(Api api, Exchange& exchange, SignedRequest request) {
  const auto wait = api.signers->take_turn(Deadline::clock::now());
  if (!wait) {
    exchange.refusal_status = 503;
    co_return fail(Errc::resource_exhausted, "Too many signed URLs are being checked; try again");
  }
  if (*wait > Duration::zero()) {
    co_await http::sleep(*wait);
    if (auto uid = request.signer_among(api.signers->recent()); !uid.empty()) {
      co_return uid;
    }
  }
  const auto began = Deadline::clock::now();
  HUTCH_AWAIT_LET(sandboxes, api.context.runtime.list_async());
  auto search = http::off_loop<std::string>([request, sandboxes = std::move(sandboxes)] {
    std::vector<std::string> uids;
    uids.reserve(sandboxes.size());
    for (const auto& sandbox : sandboxes) {
      uids.push_back(sandbox.uid);
    }
    return request.signer_among(uids);
  });
  auto uid = co_await std::move(search);
  api.signers->searched(Deadline::clock::now() - began);
  co_return uid;
}

Task<Result<std::string>> find_signer(Api api, Exchange& exchange, std::string signature) {
  HUTCH_CO_LET(grant, read_grant(exchange));
  const SignedRequest request{api.context.access, grant, signature};
  auto uid = request.signer_among(api.signers->recent());
  if (uid.empty()) {
    HUTCH_AWAIT_LET(found, search_for_signer(api, exchange, request));
    uid = found;
  }
  if (uid.empty()) {
    co_return unauthenticated(exchange, "The URL's signature fits no sandbox");
  }
  api.signers->remember(uid);
  co_return uid;
}

}  // namespace

Task<Result<Visit>> admit_transfer(Api api, Exchange& exchange) {
  const auto signature = exchange.request.query("signature");
  if (!signature) {
    co_return co_await admit(api, exchange);
  }
  HUTCH_AWAIT_LET(uid, find_signer(api, exchange, *signature));
  co_return co_await enter(api, exchange, uid);
}

}  // namespace hutch::e2b
