#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/supervisor/cluster/directory/gateway.hpp>

namespace hutch::cluster::etcd {
namespace {

constexpr Duration pause_between_rounds{100};

/// A call's patience is shared among this many members, so that a silent one cannot use it up.
constexpr std::size_t max_shares = 3;

Failure closed() {
  return fail(Errc::cancelled, "The node is leaving the cluster");
}

Failure no_space() {
  return fail(
      Errc::resource_exhausted,
      "The cluster's etcd has reached its space quota and refuses every change. Free space with "
      "`etcdctl compact` and `etcdctl defrag`, and then run `etcdctl alarm disarm`");
}

/// Whatever another member, or another try, might answer better is `node_unavailable`.
Errc from_grpc_code(std::int64_t code) {
  switch (code) {
    case 3:
      return Errc::invalid_argument;
    case 5:
      return Errc::not_found;
    case 7:
    case 16:
      return Errc::permission_denied;
    case 8:
      return Errc::resource_exhausted;
    default:
      return Errc::node_unavailable;
  }
}

Result<JsonReader> interpret(const Result<http_client::Reply>& reply) {
  if (!reply) {
    // No other member's reply would be any smaller.
    const bool is_too_large = reply.error().message.starts_with("The reply is larger");
    return fail(is_too_large ? Errc::internal : Errc::node_unavailable, "{}",
                reply.error().message);
  }
  HUTCH_LET(document, JsonReader::parse(reply->body).or_else([](const Error&) {
    return JsonReader::parse("{}");
  }));
  // A streaming method wraps its answer, and its error too.
  JsonReader answer = document.has("result") ? document.object("result") : document;
  if (reply->ok() && answer.has("header")) {
    return answer;
  }
  if (document.is_text("error") || document.has("message")) {
    const auto message = document.text(document.has("message") ? "message" : "error");
    if (message.ends_with("database space exceeded")) {
      return no_space();
    }
    return fail(from_grpc_code(read_number(document, "code")), "etcd says: {}", message);
  }
  if (document.has("error")) {
    return fail(Errc::node_unavailable, "etcd says: {}", document.object("error").text("message"));
  }
  if (reply->status == 404) {
    return fail(
        Errc::node_unavailable,
        "It answers HTTP 404, so it has no JSON gateway. If etcd starts from a configuration "
        "file, add `enable-grpc-gateway: true` to that; otherwise check that this is its client "
        "URL");
  }
  return fail(Errc::node_unavailable, "It answers HTTP {}, and not as etcd's v3 gateway does",
              reply->status);
}

bool unanswered(const Result<JsonReader>& result) {
  return !result && result.error().code == Errc::node_unavailable;
}

}  // namespace

Gateway::Gateway(Reactor& reactor, const DirectoryOptions& options)
    : reactor_(reactor), options_(options), client_(std::in_place, reactor) {}

void Gateway::call(std::string method, std::string body, Done<JsonReader> done) {
  if (!client_) {
    done(closed());
  } else if (waiting_.size() >= max_waiting) {
    done(fail(Errc::resource_exhausted, "{} requests are waiting for etcd already", max_waiting));
  } else {
    waiting_.push_back(std::make_shared<Job>(Job{.method = std::move(method),
                                                 .body = std::move(body),
                                                 .done = std::move(done),
                                                 .limit = deadline_after(options_.patience)}));
    start_waiting();
  }
}

void Gateway::transact(const Transaction& transaction, Done<Outcome> done) {
  call("kv/txn", to_json(transaction),
       [done = std::move(done)](Result<JsonReader> reply) { done(reply.and_then(read_outcome)); });
}

void Gateway::grant(std::chrono::seconds time_to_live, Done<std::int64_t> done) {
  call("lease/grant", fmt::format(R"({{"TTL":"{}"}})", time_to_live.count()),
       [done = std::move(done)](Result<JsonReader> reply) {
         done(reply.and_then([](const JsonReader& granted) -> Result<std::int64_t> {
           // To a `put`, lease 0 means for ever.
           const std::int64_t lease = read_number(granted, "ID");
           return lease != 0 ? Result<std::int64_t>{lease}
                             : fail(Errc::internal, "etcd granted no lease");
         }));
       });
}

void Gateway::call_once(std::string_view method, std::string body, std::size_t skip,
                        Duration timeout, Done<JsonReader> done) {
  send((last_member_ + skip) % options_.endpoints.size(), method, std::move(body), timeout,
       std::move(done));
}

std::shared_ptr<http_client::Call> Gateway::stream(std::string_view method, std::string body) {
  return client_ ? client_->open(request(last_member_, method, std::move(body))) : nullptr;
}

void Gateway::poll_space() {
  call_once("maintenance/status", "{}", 0, options_.patience,
            [this](const Result<JsonReader>& status) {
              if (status) {
                full_ = std::ranges::any_of(status->texts("errors"), [](const std::string& alarm) {
                  return alarm.find("NOSPACE") != std::string::npos;
                });
              }
            });
}

Result<void> Gateway::check_space() const {
  return full_ ? no_space() : Result<void>{};
}

void Gateway::close() {
  client_.reset();
  auto jobs = std::exchange(waiting_, {});
  jobs.insert(jobs.begin(), under_way_.begin(), under_way_.end());
  under_way_.clear();
  for (const auto& job : jobs) {
    job->pause.reset();
    job->done(closed());
  }
}

http_client::Request Gateway::request(std::size_t member, std::string_view method,
                                      std::string body) const {
  return {.method = "POST",
          .url = fmt::format("{}/v3/{}", options_.endpoints[member], method),
          .ca_file = options_.ca_file,
          .cert_file = options_.cert_file,
          .key_file = options_.key_file,
          .direct = true,
          // A member that is cut off from the leader then refuses at once, and ends its watches.
          .headers = {{"Content-Type", "application/json"}, {"Grpc-Metadata-Hasleader", "true"}},
          .body = std::move(body)};
}

void Gateway::send(std::size_t member, std::string_view method, std::string body, Duration timeout,
                   Done<JsonReader> done) {
  if (!client_) {
    done(closed());
    return;
  }
  auto message = request(member, method, std::move(body));
  message.timeout = timeout;
  client_->send(std::move(message),
                [this, member, done = std::move(done)](const Result<http_client::Reply>& reply) {
                  if (!client_) {
                    done(closed());
                    return;
                  }
                  auto result = interpret(reply);
                  const bool doubtful = unanswered(result) == (member == last_member_);
                  if (unanswered(result)) {
                    last_failure_ =
                        fmt::format("{}: {}", options_.endpoints[member], result.error().message);
                    result = unreachable();
                  } else {
                    last_member_ = member;
                    last_answer_ = Deadline::clock::now();
                  }
                  if (!result && result.error() == no_space().value()) {
                    full_ = true;
                  }
                  if (doubtful && on_doubt_) {
                    on_doubt_();
                  }
                  done(std::move(result));
                });
}

void Gateway::start_waiting() {
  while (!waiting_.empty() && under_way_.size() < max_calls) {
    const auto job = std::move(waiting_.front());
    waiting_.pop_front();
    // Time in the queue counts only while etcd is silent.
    job->limit = std::max(job->limit, last_answer_ + options_.patience);
    job->first_member = last_member_;
    if (job->limit <= Deadline::clock::now()) {
      job->done(unreachable());
    } else {
      under_way_.insert(job);
      attempt(job);
    }
  }
}

void Gateway::attempt(const std::shared_ptr<Job>& job) {
  const std::size_t members = options_.endpoints.size();
  const Duration share = options_.patience / static_cast<int>(std::min(members, max_shares));
  const auto left = std::chrono::ceil<Duration>(job->limit - Deadline::clock::now());
  send((job->first_member + job->attempts++) % members, job->method, job->body,
       std::min(share, left), [this, job](Result<JsonReader> result) {
         if (unanswered(result)) {
           retry(job);
         } else if (!result && result.error().code == Errc::resource_exhausted &&
                    job->attempts > 1) {
           // This attempt was refused, but one that went unanswered may yet be applied.
           finish(job, Failure{caused_by(Errc::node_unavailable, "A member of etcd did not answer",
                                         result.error())});
         } else {
           finish(job, std::move(result));
         }
       });
}

void Gateway::retry(const std::shared_ptr<Job>& job) {
  // An attempt with no time to speak of would only replace the true cause with a timeout.
  if (deadline_after(2 * pause_between_rounds) >= job->limit) {
    finish(job, unreachable());
  } else if (job->attempts % options_.endpoints.size() != 0) {
    attempt(job);
  } else {
    job->pause = reactor_.after(pause_between_rounds, [this, job] { attempt(job); });
  }
}

void Gateway::finish(const std::shared_ptr<Job>& job, Result<JsonReader> result) {
  if (under_way_.erase(job) != 0) {
    job->done(std::move(result));
    start_waiting();
  }
}

Failure Gateway::unreachable() const {
  return fail(Errc::node_unavailable, "The cluster's etcd is unavailable ({})", last_failure_);
}

}  // namespace hutch::cluster::etcd
