#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

#include <harness/bench.hpp>
#include <hutch/embed/tools/tools.hpp>
#include <hutch/hutch.hpp>

namespace hutch::bench {
namespace {

namespace fs = std::filesystem;

/// A repository of source files of 1 to 15 kB, twenty to a folder. One in a thousand has the
/// function that is searched for.
Result<void> make_project(const fs::path& top, std::size_t files) {
  fs::create_directories(top / ".git");
  std::ofstream{top / ".gitignore"}
      << "*.o\n*.py[cod]\n/build/\nnode_modules/\n**/cache/**\n.env\n";
  std::mt19937 random{1};
  for (std::size_t number = 0; number < files; ++number) {
    const auto folder = top / fmt::format("package{}/module{}", number / 1000, number / 20);
    fs::create_directories(folder);
    std::ofstream file{folder / fmt::format("file{}.py", number)};
    for (auto functions = 10 + random() % 150; functions > 0; --functions) {
      file << fmt::format(
          "def handle_{}(request, limit):\n    return parse(request.body)[:limit] + [{}]\n\n\n",
          random(), random());
    }
    if (!(file << (number % 1000 == 0 ? "def settle_invoice(order):\n    pass\n" : ""))) {
      return fail(Errc::internal, "Cannot write the project");
    }
  }
  return {};
}

Result<void> grep_project(Report& report) {
  const auto top = fs::temp_directory_path() / fmt::format("hutch-bench-grep-{}", ::getpid());
  const auto files = report.scaled(50'000);
  const auto compare = [&]() -> Result<void> {
    HUTCH_TRY(make_project(top, files));
    const Runtime runtime{{.sandbox = [&](const SessionContext& session) {
      return session.id == "host"
                 ? host_sandbox()
                 : local_sandbox({.working_directory = "/work", .mounts = {{top, "/work"}}});
    }}};
    HUTCH_LET(box, runtime.sandbox("local"));
    HUTCH_LET(host, runtime.sandbox("host"));
    const auto with_tool = [&]() -> Result<void> {
      HUTCH_LET(found, Tools{box}.call("grep", R"({"pattern": "def \\w+_invoice\\("})"));
      if (found.text.find("def settle_invoice") == std::string::npos) {
        return fail(Errc::internal, "grep answered {}", found.text);
      }
      return {};
    };
    const Command ripgrep{.argv = {"rg", "-n", R"(def \w+_invoice\()", "."}, .cwd = top};
    return report.compare({.measure = fmt::format("The grep tool on {} files", files),
                           .baseline = "ripgrep on the host",
                           .time_at_most = 1.5,
                           .rounds = 20},
                          timed(with_tool), timed([&] { return succeeded(host.exec(ripgrep)); }));
  };
  auto compared = compare();
  fs::remove_all(top);
  return compared;
}

const Benchmark grep{"grep", grep_project};

}  // namespace
}  // namespace hutch::bench
