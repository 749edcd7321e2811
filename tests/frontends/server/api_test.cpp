#include <algorithm>
#include <csignal>
#include <etcd/private_etcd.hpp>
#include <set>

#include <fmt/core.h>

#include <hutch/frontends/http/message.hpp>
#include <hutch/frontends/http/v1/api.hpp>

#include "fixture/served.hpp"
#include "schema.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;
using Catch::StartsWith;
using Routes = std::set<std::pair<std::string, std::string>>;

std::string upper(std::string text) {
  std::transform(text.begin(), text.end(), text.begin(), ::toupper);
  return text;
}

Routes served_routes() {
  const auto routes = http::v1::api_routes();
  return {routes.begin(), routes.end()};
}

/// Makes requests by their names in the OpenAPI document, and holds both directions to it.
class Tour {
 public:
  explicit Tour(const Served& served)
      : served_(served), document_(must(served.call("GET", "/v1/openapi.json"))) {}

  /// The values of the path's parameters.
  std::map<std::string, std::string> names{{"name", "s"}, {"port", "80"}, {"checkpoint", "c"}};
  Routes visited{{"GET", "/v1/openapi.json"}};

  Routes documented() const {
    Routes routes;
    each_operation([&](const auto& method, const auto& pattern, const Json& /*operation*/) {
      routes.emplace(method, pattern);
    });
    return routes;
  }

  /// The reply: JSON, its first event, or its bytes.
  Json operator()(const std::string& id, const std::string& query = "",
                  const std::string& body = "") {
    INFO(id);
    std::optional<Json> reply;
    each_operation([&](const auto& method, const auto& pattern, const Json& operation) {
      if (operation["operationId"] == id) {
        visited.emplace(method, pattern);
        check_request(operation, query, body);
        auto transfer = served_.begin(method, filled(pattern) + "?" + query, body);
        reply = checked_reply(operation["responses"].front().value("content", Json::object()),
                              transfer);
      }
    });
    return reply.value();
  }

  /// Each route names the parameters that it takes when it refuses another.
  void check_queries() const {
    each_operation([&](const auto& method, const auto& pattern, const Json& operation) {
      std::string names;
      for (const auto& parameter : operation.value("parameters", Json::array())) {
        names += (names.empty() ? "" : ", ") +
                 referent(parameter).at("name").template get<std::string>();
      }
      if (pattern.starts_with("/v1/")) {
        INFO(method << " " << pattern);
        CHECK(error_of(served_.call(method, filled(pattern) + "?typo=1")).message ==
              "There is no query parameter 'typo'. This route takes: " +
                  (names.empty() ? "none" : names));
      }
    });
  }

  void check_replies_can_grow() const {
    each_operation([&](const auto& /*method*/, const auto& pattern, const Json& operation) {
      INFO(pattern);
      CHECK(is_open(operation["responses"]));
    });
  }

  const Json& schema(const std::string& name) const {
    return document_.at("components").at("schemas").at(name);
  }

  void check_fits(const std::string& name, const Json& value) const {
    CHECK(misfit(document_, schema(name), value) == "");
  }

 private:
  template <class Visit>
  void each_operation(Visit visit) const {
    for (const auto& path : document_["paths"].items()) {
      for (const auto& method : path.value().items()) {
        if (method.key() != "parameters") {
          visit(upper(method.key()), path.key(), method.value());
        }
      }
    }
  }

  const Json& referent(const Json& reference) const {
    return document_.at(Json::json_pointer{reference.at("$ref").get<std::string>().substr(1)});
  }

  /// Whether nothing in `part`, or that it refers to, forbids further fields.
  bool is_open(const Json& part) const {
    if (!part.is_structured()) {
      return true;
    }
    for (const char* keyword : {"additionalProperties", "unevaluatedProperties"}) {
      if (part.contains(keyword) && part[keyword] == false) {
        return false;
      }
    }
    return (!part.contains("$ref") || is_open(referent(part))) &&
           std::all_of(part.begin(), part.end(), [&](const Json& inner) { return is_open(inner); });
  }

  std::string filled(std::string pattern) const {
    for (const auto& [name, value] : names) {
      if (const auto at = pattern.find("{" + name + "}"); at != std::string::npos) {
        pattern.replace(at, name.size() + 2, value);
      }
    }
    return pattern;
  }

  void check_request(const Json& operation, const std::string& query,
                     const std::string& body) const {
    for (const auto& [name, value] : http::parse_form(query)) {
      CHECK_THAT(operation.at("parameters").dump(), Contains("/" + name + "\""));
    }
    const Json::json_pointer schema{"/requestBody/content/application~1json/schema"};
    if (operation.contains(schema) && !body.empty()) {
      CHECK(misfit(document_, operation[schema], Json::parse(body)) == "");
    }
  }

  Json checked_reply(const Json& content, client::Transfer& transfer) const {
    for (const std::string type : {"application/json", "application/x-ndjson"}) {
      if (content.contains(type)) {
        auto json = must(type == "application/json" ? transfer.read_json() : transfer.read_event());
        CHECK(misfit(document_, content[type]["schema"], json) == "");
        return json;
      }
    }
    std::string bytes;
    for (auto piece = must(transfer.read()); !piece.empty(); piece = must(transfer.read())) {
      bytes += piece.view();
    }
    CHECK(bytes.empty() == content.empty());
    return bytes;
  }

  const Served& served_;
  Json document_;
};

void tour_sandbox(Tour& tour, const std::string& mountable) {
  CHECK(tour("open", "",
             R"({"metadata":{"a":"b"},"env":{"A":"1"},"expiry":{"idle_ms":600000}})")["status"] ==
        "pending");
  CHECK(tour("start")["outcome"] == "created");
  CHECK(tour("pause")["status"] == "paused");
  CHECK(tour("info")["metadata"]["a"] == "b");
  CHECK(tour("info")["capabilities"] == tour.schema("Capability")["examples"]);
  CHECK(tour("setLifetime", "", R"({"lifetime_ms":600000,"on_lifetime":"stop"})")["expires_at"]
            .is_string());
  CHECK(tour("narrowNetwork", "", R"({"allow":[]})")["allow"] == Json::array());
  tour("updateEnv", "", R"({"set":{"B":"2","C":"3"}})");
  tour("updateEnv", "", R"({"unset":["C"]})");
  CHECK(tour("getEnv")["env"].dump() == R"({"B":"2"})");
  CHECK_THAT(tour("instructions").dump(), Contains("/home/user"));
  CHECK_THAT(tour("config").dump(), Contains("local"));
  CHECK_THAT(tour("portUrl").dump(), Contains(tour("tokens")["port_token"].get<std::string>()));
  tour("addMount", "", Json{{"host", mountable}, {"guest", "/m"}, {"read_only", true}}.dump());
  CHECK(tour("stop")["status"] == "stopped");
  CHECK(tour("exec", "", R"({"shell":"echo $A $B; cat - /m/f","input":"in "})")["stdout"] ==
        "1 2\nin granted");
  CHECK(tour("listSandboxes")["sandboxes"][0]["mounts"][0]["status"] == "mounted");
  tour("removeMount", "guest=/m");
}

void tour_processes(Tour& tour) {
  tour.names["pid"] = tour("spawn", "", R"({"argv":["cat"],"open_stdin":true})")["pid"].dump();
  tour("writeStdin", "close=true", "\xff\xfe");
  CHECK(tour("wait", "encoding=base64&timeout_ms=60000")["stdout"] == "//4=");
  CHECK(tour("readOutput", "stdout=1&encoding=base64")["stdout"] == "/g==");
  CHECK(tour("followOutput", "stdout=1")["cursor"]["stdout"] == 1);
  CHECK(tour("kill")["killed"] == false);

  tour.names["pid"] =
      tour("spawn", "", R"({"shell":"read x; stty size","terminal":{}})")["pid"].dump();
  tour("resize", "", R"({"columns":101,"rows":33})");
  tour("writeStdin", "", "\n");
  CHECK_THAT(tour("wait").dump(), Contains("33 101"));

  tour.names["pid"] = tour("spawn", "", R"({"argv":["sleep","100"]})")["pid"].dump();
  CHECK(tour("processInfo")["running"] == true);
  CHECK(tour("signal", "", R"({"signal":15})")["delivered"] == true);
  CHECK(tour("wait")["exit_code"] == 143);
  CHECK(tour("listProcesses")["processes"].size() >= 3);
}

void tour_files(Tour& tour) {
  CHECK(tour("makeDirectory", "path=d")["created"] == true);
  CHECK(tour("watch", "path=d&recursive=true")["event"] == "start");
  tour("writeFile", "path=d/a+b&mode=700", "content");
  tour("writeFiles", "",
       R"({"files":[{"path":"d/x","content_base64":"aGk="},{"path":"d/y","content":""}]})");
  tour("moveFile", "path=d/x&to=d/z");
  CHECK(tour("removeFile", "path=d/y")["removed"] == true);
  CHECK(tour("fileInfo", "path=d/a%20b")["mode"] == 0700);
  CHECK(tour("readFile", "path=d/a+b&offset=3") == "tent");
  CHECK(tour("listDirectory", "path=d&depth=2")["files"][1]["path"] == "/home/user/d/z");
}

void tour_computer(Tour& tour) {
  const auto pointer = [&] {
    return tour("exec", "", R"({"argv":["xdotool","getmouselocation"]})")["stdout"]
        .get<std::string>();
  };
  CHECK(tour("screenSize") == Json{{"width", 1280}, {"height", 800}});
  CHECK_THAT(tour("screenshot").get<std::string>(), StartsWith("\x89PNG"));
  tour("moveMouse", "", R"({"x":1,"y":2})");
  CHECK_THAT(pointer(), StartsWith("x:1 y:2 "));
  tour("click", "", R"({"x":3,"y":4,"button":"right","count":2})");
  CHECK_THAT(pointer(), StartsWith("x:3 y:4 "));
  tour("drag", "", R"({"from_x":5,"from_y":6,"to_x":7,"to_y":8})");
  CHECK_THAT(pointer(), StartsWith("x:7 y:8 "));
  tour("scroll", "", R"({"x":30,"y":40,"direction":"up","amount":1})");
  CHECK_THAT(pointer(), StartsWith("x:30 y:40 "));

  tour.names["pid"] =
      tour("spawn", "",
           R"({"shell":"xterm -e sh -c 'head -1 >/tmp/typed'; cat /tmp/typed"})")["pid"]
          .dump();
  tour("exec", "", R"({"shell":"xdotool search --sync --onlyvisible --class xterm"})");
  tour("typeText", "", R"({"text":"né"})");
  tour("pressKey", "", R"({"key":"Return"})");
  CHECK(tour("wait", "timeout_ms=60000")["stdout"] == "né\n");
}

Routes tour_cluster() {
  const PrivateEtcd etcd;
  const TemporaryDirectory folder;
  const std::string certs = folder / "certs";
  const auto flags =
      fmt::format("--etcd {} --node-listen 127.0.0.1:0 --node-certs '{}'", etcd.url(), certs);
  const Served node{flags, fmt::format("hutch cluster certs '{}'", certs)};
  Tour tour{node};
  const auto listed = tour("listNodes");
  CHECK(listed["nodes"].at(0)["id"] == listed["node"]);
  const auto sandbox = must(node.call("PUT", "s"));
  tour.check_fits("Sandbox", sandbox);
  CHECK(sandbox["node"] == listed["node"]);
  CHECK(sandbox["epoch"] == 1);

  const Served other{flags};
  CHECK(tour("drainNode", "", Json{{"node", listed["node"]}}.dump())["moved"] == 1);
  CHECK(must(other.call("GET", "s"))["epoch"] == 2);
  return tour.visited;
}

void tour_checkpoints(Tour& tour) {
  CHECK(tour("snapshot", "", R"({"name":"c"})")["checkpoint"]["name"] == "c");
  const auto archive = tour("exportCheckpoint").get<std::string>();
  tour("removeCheckpoint");
  CHECK(tour("listCheckpoints")["checkpoints"].empty());
  tour("importCheckpoint", "", archive);
  CHECK(tour("checkpointInfo")["session"] == "s");
  tour("removeFile", "path=d");
  tour("restore", "", R"({"checkpoint":"c"})");
  CHECK(tour("clone", "", R"({"session":"blank"})")["session"] == "blank");
  tour.names["name"] = tour("fork")["uid"];
  CHECK(tour("readFile", "path=d/z") == "hi");
  CHECK(tour("destroy", "force=true")["status"] == "destroyed");
}

TEST_CASE("every route is in the OpenAPI document, and does what that says") {
  const Served served{"--computer --mountable $FILES/m:ro",
                      "mkdir $FILES/m; printf granted >$FILES/m/f"};
  Tour tour{served};
  CHECK(tour.documented() == served_routes());
  tour_sandbox(tour, served.files / "m");
  tour_processes(tour);
  tour_files(tour);
  tour_computer(tour);
  tour_checkpoints(tour);
  CHECK(tour("health")["status"] == "ok");
  tour("healthStatus");
  CHECK_THAT(tour("metrics").get<std::string>(),
             Contains(R"(hutch_sandboxes{status="pending"} 1)") &&
                 Contains(R"({method="POST",route="/v1/sandboxes/{name}/exec",status="200"} 6)"));
  tour.visited.merge(tour_cluster());
  CHECK(tour.visited == served_routes());

  auto watch = served.begin("GET", "s/files/events?path=d");
  must(watch.read_event());
  auto command = served.begin("POST", "s/exec?stream=true", R"({"shell":"echo; touch d/new"})");
  for (const char* kind : {"start", "output", "end"}) {
    const auto event = must(command.read_event());
    CHECK(event["event"] == kind);
    tour.check_fits("CommandEvent", event);
  }
  const auto change = must(watch.read_event());
  CHECK(change["name"] == "new");
  tour.check_fits("FileEvent", change);
}

TEST_CASE("the document lists just the query parameters that are taken, and closes no reply") {
  const Served served;
  const Tour tour{served};
  tour.check_queries();
  tour.check_replies_can_grow();
}

TEST_CASE("a request with a mistake in its query does nothing") {
  const Served served;
  must(served.call("PUT", "s/files?path=d/f&mode=0640"));
  CHECK_THAT(error_of(served.call("DELETE", "s/files?path=d&recursive=false")).message,
             Contains("'recursive'"));
  CHECK_THAT(error_of(served.call("DELETE", "s/files?path=d&path=e")).message, Contains("twice"));
  for (const std::string mode : {"493", "10000", "-1", ""}) {
    CHECK_THAT(error_of(served.call("PUT", "s/files?path=d/f&mode=" + mode)).message,
               Contains("octal"));
  }
  CHECK(must(served.call("GET", "s/files/info?path=d/f"))["mode"] == 0640);
}

TEST_CASE("a restriction is lifted by null, and not by leaving its field out") {
  const Served served;
  must(served.call("PUT", "s", R"({"allow":[],"expiry":{"lifetime_ms":600000}})"));
  CHECK_THAT(error_of(served.call("PUT", "s/network")).message, Contains("'allow' must be given"));
  CHECK_THAT(error_of(served.call("PUT", "s/lifetime", R"({"on_lifetime":"stop"})")).message,
             Contains("'lifetime_ms' must be given"));
  const auto kept = must(served.call("GET", "s"));
  CHECK(kept["allow"] == Json::array());
  CHECK(kept["expiry"]["lifetime_ms"] == 600000);
  CHECK(must(served.call("PUT", "s/network", R"({"allow":null})"))["allow"].is_null());
  CHECK(must(served.call("PUT", "s/lifetime", R"({"lifetime_ms":null})"))["expires_at"].is_null());
}

TEST_CASE("a probe's HEAD of health gets the headers of a GET, whatever its query") {
  const Served served;
  const auto whole = served.raw("GET /health").read_to_end();
  CHECK(served.raw("HEAD /health?probe=1").read_to_end() ==
        whole.substr(0, whole.find("\r\n\r\n") + 4));
}

TEST_CASE("errors keep their codes") {
  const Served served;
  const auto uid = must(served.call("PUT", "s"))["uid"].get<std::string>();
  CHECK(error_of(served.call("POST", "s/exec?wake=false", R"({"shell":":"})")).code ==
        Errc::not_ready);
  must(served.call("DELETE", "s"));
  CHECK_THAT(
      served.raw("POST /v1/sandboxes/" + uid + "/start", served.authorization()).read_to_end(),
      StartsWith("HTTP/1.1 410") &&
          Contains(R"({"code":"destroyed","message":"Cannot start a destroyed sandbox"})"));
  CHECK(error_of(served.call("GET", "s")).code == Errc::not_found);
  CHECK(must(served.call("POST", "s/start"))["uid"] != uid);
  must(served.call("PUT", "bare", R"({"profile":"files"})"));
  CHECK(error_of(served.call("POST", "bare/exec", R"({"shell":":"})")).feature == "commands");
  CHECK(error_of(served.call("PUT", "wide", R"({"allow":["example.org"]})")).code ==
        Errc::permission_denied);
  CHECK(error_of(served.call("PUT", "s/network", R"({"allow":["example.org"]})")).code ==
        Errc::permission_denied);
  CHECK(error_of(served.call("POST", "s/processes/99/stdin")).code == Errc::not_found);
  CHECK(error_of(served.call("PUT", "%FF")).code == Errc::invalid_argument);
}

TEST_CASE("a malformed request gets 400, names its mistake and opens no session") {
  const Served served;
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{", "not valid JSON"},
      {"[]", "JSON object"},
      {"{\"shell\":\"\xff\"}", "not valid JSON"},
      {std::string(200'000, '['), "nests deeper"},
      {"[" + std::string(250'000, ',') + "]", "more than 250000 values"},
      {"{}", "argv"},
      {R"({"argv":"ls"})", "'argv' must be an array of strings"},
      {R"({"shell":":","timeout":5})", "no field 'timeout'"},
      {R"({"shell":":","timeout_ms":-1})", "'timeout_ms' must be a whole number"},
      {R"({"shell":":","terminal":{"rows":0}})", "'terminal.rows'"},
      {R"({"shell":":","input_base64":"!"})", "must be base64"},
  };
  for (const auto& [body, complaint] : cases) {
    CHECK_THAT(served.raw("POST /v1/sandboxes/s/exec", served.authorization(), body).read_to_end(),
               StartsWith("HTTP/1.1 400") && Contains(complaint));
  }
  CHECK(error_of(served.call("POST", "s/start", R"({"template":"no"})")).code == Errc::not_found);
  CHECK(must(served.call("GET", "/v1/sandboxes"))["sandboxes"].empty());
  CHECK(error_of(served.call("GET", "s/processes/x")).code == Errc::invalid_argument);
  CHECK(error_of(served.call("PUT", "/v1/checkpoints/c/archive", "junk")).code ==
        Errc::invalid_argument);
  CHECK(std::filesystem::is_empty(served.files / "state/http-spool"));
}

TEST_CASE("a client that leaves mid-command resumes at its cursor and gets the exit status") {
  const Served served;
  auto first = served.begin(
      "POST", "s/exec?stream=true",
      R"({"shell":"printf 'a\\303'; read x; printf '\\251b'; exit 7","open_stdin":true})");
  const auto process = "s/processes/" + must(first.read_event())["pid"].dump();
  const auto seen = must(first.read_event());
  CHECK(seen["data"] == "a");
  first.close();

  must(served.call("POST", process + "/stdin", "\n"));
  auto second = served.begin("GET", process + "/events?stdout=" + seen["cursor"]["stdout"].dump());
  std::string text;
  auto event = must(second.read_event());
  for (; event["event"] != "end"; event = must(second.read_event())) {
    text += event.value("data", "");
  }
  CHECK(text == "éb");
  CHECK(event["exit_code"] == 7);
}

TEST_CASE("a quiet command outlives the heartbeat interval") {
  const Served served{"--heartbeat 10ms"};
  auto client = served.raw("POST /v1/sandboxes/s/exec?stream=true", served.authorization(),
                           R"({"argv":["cat"],"open_stdin":true})");
  for (int beat = 0; beat < 3; ++beat) {
    client.read_through("{\"event\":\"keepalive\"}\n");
  }
  const auto pid = must(served.call("GET", "s/processes"))["processes"][0]["pid"].dump();
  must(served.call("POST", "s/processes/" + pid + "/stdin?close=true"));
  CHECK_THAT(client.read_to_end(), Contains(R"("event":"end","exit_code":0)"));
}

TEST_CASE("fifty clients that open one new session at once share one sandbox") {
  const Served served;
  std::vector<client::Transfer> starts;
  std::generate_n(std::back_inserter(starts), 50, [&] { return served.begin("POST", "s/start"); });
  std::set<Json> uids;
  int created = 0;
  for (auto& start : starts) {
    const auto started = must(start.read_json());
    uids.insert(started["uid"]);
    created += started["outcome"] == "created" ? 1 : 0;
  }
  CHECK(created == 1);
  CHECK(uids == std::set{must(served.call("PUT", "s"))["uid"]});
  CHECK(must(served.call("GET", "/v1/sandboxes"))["sandboxes"].size() == 1);
}

TEST_CASE("a client that reads nothing delays no other command, and a cut upload changes nothing") {
  const Served served;
  auto stalled = served.raw("POST /v1/sandboxes/s/exec?stream=true", served.authorization(),
                            R"({"shell":"head -c 100000000 /dev/zero | tr '\\0' x"})");
  stalled.read_through("output");
  must(served.call("PUT", "s/files?path=f", "old"));
  RawClient cut{served.port(), "PUT /v1/sandboxes/s/files?path=f HTTP/1.1\r\n" +
                                   served.authorization() +
                                   "Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"};
  cut.read_through("Continue\r\n\r\n");
  cut.send("3\r\nnew\r\nbroken\r\n");
  CHECK_THAT(cut.read_to_end(), StartsWith("HTTP/1.1 400"));
  CHECK(must(served.call("POST", "s/exec", R"({"argv":["cat","f"]})"))["stdout"] == "old");
  CHECK(must(served.call("GET", "s/processes"))["processes"][0]["running"] == true);
  must(served.call("DELETE", "s/processes/1"));
}

TEST_CASE("sessions, files, variables and tokens outlast the server, and its streams do not") {
  Served served;
  const int signal = GENERATE(SIGTERM, SIGKILL);
  must(served.call("PUT", "s", R"({"env":{"A":"kept"}})"));
  must(served.call("PUT", "s/files?path=f", "file"));
  const auto tokens = must(served.call("GET", "s/tokens"));
  {
    auto stream = served.begin("POST", "s/exec?stream=true", R"({"argv":["sleep","100"]})");
    must(stream.read_event());
    CHECK(served.end(signal).status == (signal == SIGTERM ? 0 : 128 + SIGKILL));
    CHECK(error_of(stream.read_event()).code == Errc::node_unavailable);
  }
  CHECK_THAT(served.sh("hutch ls").err, Contains("Start one with `hutch serve`"));

  served.restart();
  CHECK(must(served.call("GET", "/v1/sandboxes"))["sandboxes"][0]["status"] == "stopped");
  const auto head = fmt::format("POST /v1/sandboxes/{}/exec", tokens["uid"].get<std::string>());
  const auto token = fmt::format("X-Access-Token: {}\r\n", tokens["token"].get<std::string>());
  CHECK_THAT(served.raw(head, token, R"({"shell":"printf $A; cat f"})").read_to_end(),
             Contains("keptfile"));
}

}  // namespace
}  // namespace hutch::test
