#include <sqlite3.h>
#include <sys/stat.h>

#include <initializer_list>
#include <mutex>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/storage/disk.hpp>
#include <hutch/supervisor/store/session_record.hpp>
#include <hutch/supervisor/store/session_store.hpp>

namespace hutch {
namespace {

constexpr int schema_version = 1;

/// "HTCH", which tells Hutch's database from another program's.
constexpr int application_id = 0x48544348;

constexpr const char* schema = R"(
  CREATE TABLE sessions (id BLOB PRIMARY KEY, uid BLOB NOT NULL, record BLOB NOT NULL);
  CREATE INDEX sessions_by_uid ON sessions (uid);
)";

struct Release {
  void operator()(sqlite3* database) const { sqlite3_close(database); }
  void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
};

class SqliteStore final : public SessionStore {
 public:
  explicit SqliteStore(std::filesystem::path file)
      : file_(std::move(file)), title_(fmt::format("The database '{}'", file_.native())) {}

  Result<void> open() {
    sqlite3* opened = nullptr;
    constexpr int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    const int code = sqlite3_open_v2(file_.c_str(), &opened, flags, nullptr);
    database_.reset(opened);
    HUTCH_TRY(check(code));
    // Closing would otherwise fold the log into a database that is to be left untouched.
    fold_log_on_close(false);
    // The state directory's lock admits one runtime, so the log needs no shared-memory file.
    HUTCH_TRY(execute("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL"));
    HUTCH_LET(objects, query("SELECT count(*) FROM sqlite_master"));
    HUTCH_LET(version, query("PRAGMA user_version"));
    const bool is_new = objects.at(0) == "0" && version.at(0) == "0";
    HUTCH_TRY(is_new ? create() : verify(std::stoi(version.at(0))));
    fold_log_on_close(true);
    return {};
  }

  Result<std::vector<SessionRecord>> load() override {
    const std::scoped_lock lock{mutex_};
    HUTCH_LET(rows, query("SELECT record FROM sessions ORDER BY rowid"));
    std::vector<SessionRecord> sessions;
    for (const std::string& row : rows) {
      HUTCH_LET(session, storage::decode_session(row, title_));
      sessions.push_back(std::move(session));
    }
    return sessions;
  }

  Result<void> save(const SessionRecord& record) override {
    return change(
        "INSERT INTO sessions VALUES (?1, ?2, ?3) "
        "ON CONFLICT (id) DO UPDATE SET uid = ?2, record = ?3",
        {record.id, record.uid, storage::encode_session(record)});
  }

  Result<void> erase(const std::string& uid) override {
    return change("DELETE FROM sessions WHERE uid = ?1", {uid});
  }

 private:
  using Values = std::initializer_list<std::string_view>;

  void fold_log_on_close(bool fold) {
    sqlite3_db_config(database_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, fold ? 0 : 1, nullptr);
  }

  Result<void> create() {
    ::chmod(file_.c_str(), S_IRUSR | S_IWUSR);
    HUTCH_TRY(
        execute(fmt::format("PRAGMA journal_mode = WAL; BEGIN; {} PRAGMA application_id = {}; "
                            "PRAGMA user_version = {}; COMMIT; PRAGMA wal_checkpoint",
                            schema, application_id, schema_version)));
    return storage::sync_directory(file_.parent_path());
  }

  Result<void> verify(int version) {
    HUTCH_LET(application, query("PRAGMA application_id"));
    if (application.at(0) != std::to_string(application_id)) {
      return damaged("it is not Hutch's");
    }
    if (version > schema_version) {
      return fail(Errc::invalid_config,
                  "{} has format {}, which is newer than this Hutch's {}; upgrade Hutch", title_,
                  version, schema_version);
    }
    HUTCH_LET(verdict, query("PRAGMA integrity_check(1)"));
    if (verdict.at(0) != "ok") {
      return damaged(verdict.at(0));
    }
    HUTCH_TRY(load());
    return {};
  }

  Result<void> change(const char* sql, Values values) {
    const std::scoped_lock lock{mutex_};
    auto changed = query(sql, values);
    // On a full disk, folding the log in lets its space be written again.
    if (!changed && changed.error().code == Errc::resource_exhausted &&
        execute("PRAGMA wal_checkpoint(RESTART)")) {
      changed = query(sql, values);
    }
    HUTCH_TRY(changed);
    return {};
  }

  Result<void> execute(const std::string& sql) {
    return check(sqlite3_exec(database_.get(), sql.c_str(), nullptr, nullptr, nullptr));
  }

  /// The first column of each row.
  Result<std::vector<std::string>> query(const char* sql, Values values = {}) {
    sqlite3_stmt* prepared = nullptr;
    HUTCH_TRY(check(sqlite3_prepare_v2(database_.get(), sql, -1, &prepared, nullptr)));
    const std::unique_ptr<sqlite3_stmt, Release> statement{prepared};
    int index = 0;
    for (const std::string_view value : values) {
      HUTCH_TRY(check(sqlite3_bind_blob64(prepared, ++index, value.data(), value.size(), nullptr)));
    }
    std::vector<std::string> rows;
    int code = SQLITE_OK;
    while ((code = sqlite3_step(prepared)) == SQLITE_ROW) {
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(prepared, 0));
      rows.emplace_back(bytes, bytes + sqlite3_column_bytes(prepared, 0));
    }
    HUTCH_TRY(check(code));
    return rows;
  }

  Result<void> check(int code) const {
    if (code == SQLITE_OK || code == SQLITE_DONE) {
      return {};
    }
    const char* reason = sqlite3_errmsg(database_.get());
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR) {
      return damaged(reason);
    }
    if (const int cause = sqlite3_system_errno(database_.get());
        cause != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN)) {
      return system_failure(cause, fmt::format("{} cannot be used", title_));
    }
    const bool exhausted = code == SQLITE_FULL || code == SQLITE_NOMEM;
    return fail(exhausted ? Errc::resource_exhausted : Errc::internal, "{} cannot be used: {}",
                title_, reason);
  }

  Failure damaged(std::string_view reason) const {
    return fail(Errc::invalid_config,
                "{} is damaged ({}) and was left as it is; restore it from a backup, or move it "
                "away to start with no sessions",
                title_, reason);
  }

  const std::filesystem::path file_;
  const std::string title_;
  std::mutex mutex_;
  std::unique_ptr<sqlite3, Release> database_;
};

}  // namespace

Result<std::shared_ptr<SessionStore>> SessionStore::open(
    const std::filesystem::path& state_directory) {
  auto store = std::make_shared<SqliteStore>(state_directory / "sessions.db");
  HUTCH_TRY(store->open());
  return std::shared_ptr<SessionStore>{std::move(store)};
}

}  // namespace hutch
