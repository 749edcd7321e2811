// An agent's day: it writes a project, installs a package, starts a dev server, tries two fixes
// side by side, and comes back tomorrow. The package index is a sandbox too, reached on loopback.

#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <thread>

#include <hutch/hutch.hpp>

namespace {

using namespace std::chrono_literals;

template <class T>
T need(hutch::Result<T> result) {
  if (!result) {
    throw std::runtime_error{result.error().message};
  }
  if constexpr (!std::is_void_v<T>) {
    return std::move(*result);
  }
}

void expect(bool holds, const std::string& claim) {
  if (!holds) {
    throw std::runtime_error{"Not so: " + claim};
  }
  std::cout << claim << "\n";
}

void run(const hutch::Sandbox& box, std::vector<std::string> argv) {
  const auto result = need(box.exec({.argv = std::move(argv), .timeout = 2min}));
  if (!result.ok()) {
    throw std::runtime_error{result.err};
  }
}

bool passes(const hutch::Sandbox& box) {
  return need(box.exec({.argv = {"python3", "-B", "test_app.py"}})).ok();
}

// Serves the working directory, and returns once the server listens.
void serve(const hutch::Sandbox& box, std::uint16_t port) {
  const auto server =
      need(box.spawn({.argv = {"python3", "-m", "http.server", std::to_string(port)}}));
  while (!box.connect(port)) {
    if (!need(server.info()).running) {
      throw std::runtime_error{need(server.read()).err};
    }
    std::this_thread::sleep_for(10ms);
  }
}

std::string fetch(const hutch::Sandbox& box, std::uint16_t port, const std::string& path) {
  const auto connection = need(box.connect(port));
  need(connection.write("GET " + path + " HTTP/1.0\r\n\r\n"));
  std::string reply;
  for (auto bytes = need(connection.read()); !bytes.empty(); bytes = need(connection.read())) {
    reply += bytes.view();
  }
  return reply;
}

// Publishes one wheel, and returns the HOST:PORT where it can be had.
std::string publish_package(const hutch::Sandbox& index) {
  need(index.files().write_all({
      {"greeting.py", "def greet(name): return f'Hello, {name}!'\n"},
      {"greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n"},
      {"greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"},
      {"greeting-1.0.dist-info/RECORD", ""},
  }));
  run(index, {"python3", "-m", "zipfile", "-c", "greeting-1.0-py3-none-any.whl", "greeting.py",
              "greeting-1.0.dist-info"});
  serve(index, 8000);
  const auto url = need(index.port_url(8000));
  const auto host = url.substr(std::string_view{"http://"}.size());
  return host.substr(0, host.find('/'));
}

std::string app(const std::string& body) {
  return "from greeting import greet\ndef welcome(name): return " + body + "\n";
}

hutch::RuntimeOptions options(const std::filesystem::path& state, const hutch::HostRules& allow) {
  return {.sandbox =
              [allow](const hutch::SessionContext& session) {
                return hutch::local_sandbox({.id = session.id, .allow = allow});
              },
          .state_directory = state};
}

void today(const std::filesystem::path& state) {
  const hutch::Runtime elsewhere{options({}, {})};
  const auto index = publish_package(need(elsewhere.sandbox("index")));

  const hutch::Runtime runtime{options(state, {index})};
  const auto box = need(runtime.sandbox("chat-42"));
  need(box.files().write_all({
      {"index.html", "<h1>Welcome</h1>"},
      {"app.py", app("greet(name)")},
      {"test_app.py", "import app\nassert app.welcome(' ada ') == 'Hello, Ada!'\n"},
  }));
  run(box, {"python3", "-m", "pip", "install", "--disable-pip-version-check", "--no-index",
            "--find-links", "http://" + index + "/", "greeting"});

  serve(box, 3000);
  expect(fetch(box, 3000, "/").ends_with("<h1>Welcome</h1>"), "The dev server answers.");
  expect(!passes(box), "The test fails.");

  const auto first = need(box.fork());
  const auto second = need(box.fork());
  need(first.files().write("app.py", app("greet(name.title())")));
  need(second.files().write("app.py", app("greet(name.strip().title())")));
  expect(!passes(first) && passes(second), "Of two fixes, the second works.");

  need(second.snapshot("fixed"));
  need(box.restore("fixed"));
  need(first.destroy());
  need(second.destroy());
}

void tomorrow(const std::filesystem::path& state) {
  const hutch::Runtime runtime{options(state, {})};
  const auto box = need(runtime.sandbox("chat-42"));
  expect(need(box.start()).outcome == hutch::StartOutcome::connected,
         "The sandbox is still there.");
  expect(passes(box), "So are the package and the fix.");
  need(box.destroy());
}

}  // namespace

int main() {
  const auto state =
      std::filesystem::temp_directory_path() / ("hutch-example-" + std::to_string(::getpid()));
  int status = 0;
  try {
    today(state);
    tomorrow(state);
  } catch (const std::runtime_error& error) {
    std::cerr << error.what() << "\n";
    status = 1;
  }
  std::filesystem::remove_all(state);
  return status;
}
