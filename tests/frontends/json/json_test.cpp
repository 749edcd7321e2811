#include <nlohmann/json.hpp>

#include <hutch/frontends/json/read.hpp>
#include <hutch/frontends/json/write.hpp>
#include <hutch/messages/timestamp.hpp>
#include <support/checks.hpp>

using namespace hutch;
using namespace hutch::test;
using namespace std::chrono_literals;

TEST_CASE("a result has the promised fields") {
  const ExecResult result{
      .exit_code = 124, .ending = Ending::timed_out, .out = "o", .err = "e", .duration = 1500us};
  CHECK(Json::parse(json_text(result)) == Json::parse(R"({
    "exit_code": 124, "ending": "timed_out", "stdout": "o", "stderr": "e", "stdout_dropped": 0,
    "stderr_dropped": 0, "duration_ms": 1.5, "cpu_time_ms": 0, "peak_memory": 0})"));
}

TEST_CASE("what is left of a character that retention cut counts as dropped") {
  const Json json = ExecResult{.out = "\x90\x8D前", .err = "\x8Dz", .out_dropped = 10};
  CHECK(json["stdout"] == "前");
  CHECK(json["stdout_dropped"] == 12);
  CHECK(json["stderr"] == "\uFFFDz");
  CHECK(json["stderr_dropped"] == 0);
}

TEST_CASE("an error keeps its code, and bytes that are not text do not stop it") {
  CHECK(error_json_text({.code = Errc::not_found, .message = "No \xFF"}) ==
        "{\"error\":{\"code\":\"not_found\",\"message\":\"No \uFFFD\"}}");
  CHECK(Json(unsupported("processes").value())["feature"] == "processes");
  CHECK(Json(Error{.cause = Errc::timeout})["cause"] == "timeout");
}

TEST_CASE("the answer to a start is the sandbox's information with the outcome") {
  const SandboxInfo info{.uid = "u",
                         .session = "s",
                         .provider = "local",
                         .status = Status::running,
                         .capabilities = {.commands = true},
                         .limits = {.memory = 1024}};
  const MountState failed{.mount = {"/a", "/b", true}, .status = MountStatus::failed, .error = "x"};
  const auto json = start_json(info, {.replaced = true, .mounts = {failed}});
  CHECK(json["uid"] == "u");
  CHECK(json["status"] == "running");
  CHECK(json["outcome"] == "created");
  CHECK(json["replaced"] == true);
  CHECK(json["capabilities"] == Json::array({"commands"}));
  CHECK(json["limits"] == Json::parse(R"({"memory":1024,"pids":null,"cpus":null,"disk":null})"));
  CHECK(json["mounts"] ==
        Json::parse(
            R"([{"host":"/a","guest":"/b","read_only":true,"status":"failed","error":"x"}])"));
}

TEST_CASE("a reply reads back as the value that was written") {
  const Json link = FileInfo{.path = "/l",
                             .type = FileType::symlink,
                             .mode = 0777,
                             .owner = "user",
                             .modified_at = Time{5s},
                             .symlink_target = "t"};
  CHECK(Json(read_fields<FileInfo>(link)) == link);
  const Json result = ExecResult{.exit_code = 137, .ending = Ending::killed, .duration = 1500us};
  CHECK(Json(read_fields<ExecResult>(result)) == result);
}

TEST_CASE(
    "a reader passes over names that a later server added, and fields that an older one lacks") {
  Json file = FileInfo{};
  file["type"] = "door";
  file["colour"] = "red";
  CHECK(read_fields(file, FileInfo{.type = FileType::other}).type == FileType::other);
  file.erase("size");
  CHECK(read_fields(file, FileInfo{.size = 7}).size == 7);
  CHECK_THROWS_AS(read_fields<FileInfo>(Json::array()), Json::exception);
  file["size"] = "large";
  CHECK_THROWS_AS(read_fields<FileInfo>(file), Json::exception);
}

TEST_CASE("times are written in UTC and read with any offset") {
  const Time time{1'000'000'000s + 250ms};
  CHECK(format_time(time) == "2001-09-09T01:46:40.250Z");
  CHECK(must(parse_time("2001-09-09T01:46:40.25Z")) == time);
  CHECK(must(parse_time("2001-09-08T20:16:40.250000-05:30")) == time);
  CHECK(format_time(Time{-1ms}) == "1969-12-31T23:59:59.999Z");
  for (const auto* text : {"", "2001-09-09", "2001-09-09T01:46:40", "2001-02-30T00:00:00Z",
                           "2001-09-09T01:46:40Zx", "9999-01-01T00:00:00Z"}) {
    CAPTURE(text);
    CHECK(error_of(parse_time(text)).code == Errc::invalid_argument);
  }
}
