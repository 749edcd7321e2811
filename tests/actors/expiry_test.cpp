#include <scripted/scripted_provider.hpp>

#include <support/temporary_directory.hpp>

using namespace hutch;
using namespace hutch::test;
using namespace std::chrono_literals;

TEST_CASE_METHOD(Scripted, "an idle sandbox expires, but not while a command is under way") {
  const auto busy = open("busy", {.expiry = {.idle = 200ms, .on_idle = ExpiryAction::pause}});
  const auto process = must(busy.spawn({.shell = "hang"}));
  const auto idle = open("idle", {.expiry = {.idle = 400ms}});
  must(idle.start());
  CHECK(eventually([&] { return must(idle.status()) == Status::stopped; }));
  CHECK(must(busy.status()) == Status::running);
  must(process.kill());
  CHECK(eventually([&] { return must(busy.status()) == Status::paused; }));
}

TEST_CASE_METHOD(Scripted, "a lifetime can be set, lifted and set again") {
  const auto box = open("s", {.expiry = {.lifetime = 1h}});
  must(box.spawn({.shell = "hang"}));
  CHECK(must(box.info()).expires_at > Time::clock::now() + 59min);
  must(box.set_lifetime(std::nullopt, ExpiryAction::destroy));
  CHECK_FALSE(must(box.info()).expires_at);
  CHECK(error_of(box.set_lifetime(-1s, ExpiryAction::stop)).code == Errc::invalid_argument);
  must(box.set_lifetime(1ms, ExpiryAction::destroy));
  CHECK(eventually([&] { return must(box.status()) == Status::destroyed; }));
}

TEST_CASE_METHOD(Scripted, "a session can shorten its specification's limits, not lengthen them") {
  spec.expiry = {.idle = 10min, .on_idle = ExpiryAction::stop, .lifetime = 2h};
  const auto box = open("s", {.expiry = {.idle = 5min, .lifetime = 1h}});
  CHECK(must(box.info()).expiry.idle == 5min);
  CHECK(must(box.info()).expiry.lifetime == 1h);

  for (const auto& wider : {Expiry{.idle = 11min}, Expiry{.lifetime = 3h},
                            Expiry{.idle = 5min, .on_idle = ExpiryAction::pause}}) {
    CHECK(error_of(runtime->sandbox("wider", {.expiry = wider})).code == Errc::permission_denied);
  }
  const auto error = error_of(box.set_lifetime(3h, ExpiryAction::destroy));
  CHECK(error.code == Errc::permission_denied);
  CHECK_THAT(error.message, Catch::Contains("2h"));
  CHECK(must(box.info()).expiry.lifetime == 1h);
}

TEST_CASE_METHOD(Scripted, "renewing or lifting a lifetime never passes the specification's") {
  spec.expiry = {.lifetime = 2h};
  const auto box = open("s", {.expiry = {.lifetime = 1h}});
  must(box.set_lifetime(GENERATE(std::optional<Duration>{2h}, std::optional<Duration>{}),
                        ExpiryAction::pause));
  const auto info = must(box.info());
  CHECK(info.expires_at == info.created_at + 2h);
  CHECK(info.expiry.on_lifetime == ExpiryAction::destroy);
}

TEST_CASE_METHOD(Scripted,
                 "the specification's lifetime follows a session's that only stopped it") {
  spec.expiry = {.lifetime = 1s};
  const auto box = open("s", {.expiry = {.lifetime = 1ms, .on_lifetime = ExpiryAction::stop}});
  CHECK(eventually([&] { return must(box.status()) == Status::destroyed; }, 20s));
}

TEST_CASE_METHOD(Scripted, "the specification's lifetime follows one that ended between runs") {
  const TemporaryDirectory directory;
  spec.expiry = {.lifetime = 2h};
  start_runtime(5min, directory / "state");
  const auto before =
      must(open("s", {.expiry = {.lifetime = 300ms, .on_lifetime = ExpiryAction::stop}}).info());
  runtime.reset();
  std::this_thread::sleep_until(before.created_at + 301ms);
  start_runtime(5min, directory / "state");
  CHECK(must(open().info()).expires_at > before.created_at + 119min);
}

TEST_CASE_METHOD(Scripted,
                 "a lifetime that ends during a destroy does not bring the session back") {
  const TemporaryDirectory directory;
  std::atomic<bool> expired = false;
  runtime.emplace(
      RuntimeOptions{.sandbox = [&](const SessionContext&) { return world->provider(); },
                     .state_directory = directory / "state",
                     .log =
                         [&](const LogRecord& record) {
                           if (record.message.starts_with("Expired")) {
                             expired = true;
                           }
                         }});
  const auto box = open();
  must(box.start());
  world->once("destroy", [&](const Step&) -> Result<void> {
    eventually([&] { return expired.load(); });
    return Failure{Error{Errc::internal, "as if the program had crashed here"}};
  });
  must(box.set_lifetime(300ms, ExpiryAction::pause));
  CHECK(error_of(box.destroy()).code == Errc::destroy_failed);
  start_runtime(5min, directory / "state");
  CHECK(must(runtime->list()).empty());
  runtime.reset();
}

TEST_CASE_METHOD(Scripted, "an expiry's destroy is repeated until it works") {
  for (int failure = 0; failure < 3; ++failure) {
    world->fail_once("destroy");
  }
  world->set_exists("s", true);
  const auto box =
      open("s", {.expiry = GENERATE(Expiry{.lifetime = 1ms}, Expiry{1ms, ExpiryAction::destroy})});
  CHECK(eventually([&] { return must(box.status()) == Status::destroyed; }));
  CHECK_FALSE(world->exists("s"));
}
