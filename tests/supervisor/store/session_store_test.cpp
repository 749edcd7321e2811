#include <sqlite3.h>

#include <fmt/core.h>

#include <hutch/storage/record.hpp>
#include <hutch/supervisor/store/session_record.hpp>
#include <hutch/supervisor/store/session_store.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>

namespace hutch::test {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

struct Database {
  TemporaryDirectory state;

  std::shared_ptr<SessionStore> open() const { return must(SessionStore::open(state.path())); }

  /// Changes the database as another program that is then killed would, leaving its log behind.
  void execute(const char* sql) const {
    sqlite3* database = nullptr;
    REQUIRE(sqlite3_open((state / "sessions.db").c_str(), &database) == SQLITE_OK);
    sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    CHECK(sqlite3_exec(database, sql, nullptr, nullptr, nullptr) == SQLITE_OK);
    sqlite3_close(database);
  }

  /// Each distinct text of the form SECRET-N- in the directory's files, on a line of its own.
  std::string secrets_on_disk() const {
    return host_shell(state.path(), "cat * | grep -aoE 'SECRET-[0-9]+-' | LC_ALL=C sort -u");
  }

  void check_refused(const std::string& reason) const {
    const std::string before = host_shell(state.path(), "md5sum *");
    const Error error = error_of(SessionStore::open(state.path()));
    CHECK(error.code == Errc::invalid_config);
    CHECK_THAT(error.message, Contains(reason));
    CHECK(host_shell(state.path(), "md5sum *") == before);
  }
};

TEST_CASE_METHOD(Database, "every field of a session comes back, whatever its bytes") {
  const std::string odd{"'; \n\xff\0--", 8};
  const SessionRecord saved{
      .id = odd,
      .uid = "uid",
      .options = {.metadata = {{odd, ""}, {"", odd}},
                  .profile = "profile",
                  .template_name = "template",
                  .limits = {.memory = UINT64_MAX, .pids = 7, .cpus = 0.1, .disk = 0},
                  .allow = HostRules{"a", "b:1"},
                  .env = {{"KEY", odd}},
                  .checkpoint = "checkpoint",
                  .expiry = {.idle = 5ms,
                             .on_idle = ExpiryAction::pause,
                             .lifetime = 9h,
                             .on_lifetime = ExpiryAction::stop}},
      .provider = "provider",
      .provider_id = "provider id",
      .created_at = Time::clock::now(),
      .expires_at = Time::clock::now() + 1h,
      .mounts =
          std::vector<Mount>{{.host = odd, .guest = "/a", .read_only = true}, {.guest = "/b"}},
      .created = true,
      .epoch = 7,
      .replaced = true,
      .replaced_for_hook = true,
      .pid_block = 3,
      .replaced_with = odd};
  must(open()->save(saved));
  const SessionRecord loaded = must(open()->load()).at(0);
  const auto fields = [](const SessionRecord& record) {
    const SessionOptions& options = record.options;
    const Expiry& expiry = options.expiry;
    return std::tie(record.id, record.uid, record.provider, record.provider_id, record.created_at,
                    record.expires_at, record.mounts, record.created, options.metadata,
                    options.profile, options.template_name, options.limits, options.allow,
                    options.env, options.checkpoint, expiry.idle, expiry.on_idle, expiry.lifetime,
                    expiry.on_lifetime, record.epoch, record.replaced, record.replaced_for_hook,
                    record.pid_block, record.replaced_with);
  };
  CHECK((fields(loaded) == fields(saved)));
}

TEST_CASE_METHOD(Database, "variables that are erased or replaced leave the database and its log") {
  const auto store = open();
  must(store->save({.id = "erased", .uid = "1", .options = {.env = {{"A", "SECRET-1-"}}}}));
  must(store->save({.id = "reused", .uid = "2", .options = {.env = {{"A", "SECRET-2-"}}}}));
  CHECK(secrets_on_disk() == "SECRET-1-\nSECRET-2-\n");
  must(store->erase("1"));
  CHECK(secrets_on_disk() == "SECRET-2-\n");
  must(store->save({.id = "reused", .uid = "3", .options = {.env = {{"A", "SECRET-3-"}}}}));
  CHECK(secrets_on_disk() == "SECRET-3-\n");
}

TEST_CASE_METHOD(Database, "no variable is kept in a page that SQLite rearranges") {
  const auto store = open();
  for (int n = 0; n < 40; ++n) {
    const auto id = std::to_string(n);
    must(store->save(
        {.id = id,
         .uid = id,
         .options = {.metadata = {{"size", std::string(static_cast<std::size_t>(n) * 110, 'x')}},
                     .env = {{"A", "SECRET-1-"}}}}));
  }
  must(store->erase("0"));
  // The first byte of a page of rows is 13. That of an overflow page is 0 in so small a database.
  CHECK(host_shell(state.path(), R"sh(python3 -c "
data = open('sessions.db', 'rb').read()
print({data[at] for at in range(0, len(data), 4096) if b'SECRET' in data[at:at + 4096]})")sh") ==
        "{0}\n");
}

TEST_CASE_METHOD(Database, "a database of format 1 keeps its sessions, and loses stray variables") {
  open();
  const SessionRecord kept{.id = "kept", .uid = "1", .options = {.env = {{"A", "SECRET-1-"}}}};
  execute(fmt::format("PRAGMA user_version = 1; PRAGMA secure_delete = OFF;"
                      "INSERT INTO sessions VALUES (x'00', x'00', zeroblob(9000) || 'SECRET-2-');"
                      "INSERT INTO sessions VALUES (CAST('kept' AS BLOB), CAST('1' AS BLOB), "
                      "CAST('{}' AS BLOB));"
                      "DELETE FROM sessions WHERE id = x'00'",
                      storage::encode_session(kept))
              .c_str());
  REQUIRE(secrets_on_disk() == "SECRET-1-\nSECRET-2-\n");
  const auto store = open();
  CHECK(secrets_on_disk() == "SECRET-1-\n");
  CHECK(must(store->load()).at(0).options.env == kept.options.env);
}

TEST_CASE_METHOD(Database, "an empty list stays apart from an absent one") {
  const auto store = open();
  must(store->save({.id = "absent", .uid = "1"}));
  must(store->save({.id = "empty",
                    .uid = "2",
                    .options = {.allow = HostRules{}},
                    .mounts = std::vector<Mount>{}}));
  const auto loaded = must(store->load());
  CHECK_FALSE((loaded.at(0).options.allow || loaded.at(0).mounts || loaded.at(0).expires_at));
  CHECK((loaded.at(1).options.allow && loaded.at(1).mounts));
}

TEST_CASE_METHOD(Database, "erasing an old uid leaves the session's new sandbox") {
  const auto store = open();
  must(store->save({.id = "session", .uid = "old"}));
  must(store->save({.id = "session", .uid = "new"}));
  must(store->erase("old"));
  CHECK(must(store->load()).at(0).uid == "new");
  must(store->erase("new"));
  CHECK(must(store->load()).empty());
}

TEST_CASE_METHOD(Database, "a newer or damaged database is refused and left untouched") {
  must(open()->save({.id = "session", .uid = "uid"}));
  SECTION("newer") {
    execute("PRAGMA user_version = 3");
    check_refused("newer");
  }
  SECTION("another program's") {
    execute("PRAGMA application_id = 0");
    check_refused("not Hutch's");
  }
  SECTION("with a changed record") {
    execute("UPDATE sessions SET record = replace(record, 'uid', 'uix')");
    check_refused("damaged");
  }
  SECTION("with damaged bytes") {
    host_shell(state.path(),
               GENERATE("seq 9999 > sessions.db", "truncate -s 5000 sessions.db", ": > sessions.db",
                        "seq 999 | dd of=sessions.db bs=4k seek=1 conv=notrunc"));
    check_refused("damaged");
  }
}

TEST_CASE("a full disk refuses a new session, and still lets one be erased") {
  if (!can_act_as_root()) {
    return;
  }
  const PrivateDisk disk;
  auto store = must(SessionStore::open(disk.path()));
  must(store->save({.id = "kept", .uid = "1"}));
  must(store->save({.id = "erased", .uid = "2"}));
  host_shell(disk.path(), "! head -c 5M /dev/zero > filler");
  const SessionRecord large{
      .id = "large", .uid = "3", .options = {.env = {{"A", std::string(1 << 19, 'a')}}}};
  CHECK(error_of(store->save(large)).code == Errc::resource_exhausted);
  must(store->erase("2"));
  store.reset();
  const auto loaded = must(must(SessionStore::open(disk.path()))->load());
  REQUIRE(loaded.size() == 1);
  CHECK(loaded[0].id == "kept");
}

}  // namespace
}  // namespace hutch::test
