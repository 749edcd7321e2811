#include <random>

#include <harness/bench.hpp>
#include <harness/local.hpp>
#include <harness/peer.hpp>
#include <hutch/embed/templates/templates.hpp>
#include <hutch/hutch.hpp>
#include <hutch/storage/state_directory.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch::bench {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t files_per_folder = 100;
constexpr std::size_t file_bytes = 20000;

/// Writes the same files into a sandbox and into a directory of the host.
Result<void> fill(const Sandbox& box, const fs::path& twin, std::size_t folders) {
  std::mt19937 random;
  std::string content(file_bytes, '\0');
  for (std::size_t folder = 0; folder < folders; ++folder) {
    HUTCH_TRY(storage::make_directory(twin / std::to_string(folder)));
    std::vector<FileWrite> files;
    for (std::size_t file = 0; file < files_per_folder; ++file) {
      std::generate(content.begin(), content.end(), [&] { return static_cast<char>(random()); });
      const std::string path = fmt::format("{}/{}", folder, file);
      HUTCH_TRY(storage::write_small_file(twin / path, content, false));
      files.push_back({.path = path, .content = content});
    }
    HUTCH_TRY(box.files().write_all(std::move(files)));
  }
  return {};
}

Result<void> compare_forks(Report& report, bool durable) {
  const Peer peer;
  HUTCH_LET(place, StateDirectory::open({}));
  const fs::path twin = place->path() / "twin";
  const fs::path copy = place->path() / "copy";
  const Runtime runtime{{.sandbox = [](const SessionContext&) { return local_sandbox(); },
                         .state_directory = durable ? place->path() / "state" : fs::path{}}};
  HUTCH_LET(box, runtime.sandbox("source"));
  const std::size_t folders = report.scaled(50);
  HUTCH_TRY(fill(box, twin, folders));

  // Each sample starts with nothing waiting for the disk, so that neither pays for the other.
  const auto fork = [&]() -> Result<Seconds> {
    HUTCH_TRY(storage::sync_file_system(twin));
    const Stopwatch watch;
    HUTCH_LET(forked, box.fork());
    HUTCH_TRY(forked.files().stat("0/0"));
    const auto elapsed = watch.elapsed();
    HUTCH_TRY(forked.destroy());
    return elapsed;
  };
  const auto cp = [&]() -> Result<Seconds> {
    HUTCH_TRY(storage::sync_file_system(twin));
    HUTCH_LET(copying, peer.run({"cp", "-a", twin, copy}));
    HUTCH_LET(syncing, durable ? peer.run({"sync", "-f", copy}) : Seconds{});
    HUTCH_TRY(remove_tree(copy));
    return copying + syncing;
  };
  const std::size_t files = folders * files_per_folder;
  return report.compare(
      {.measure = fmt::format("{}fork of {} MB in {} files", durable ? "durable " : "",
                              files * file_bytes / 1000000, files),
       .baseline = durable ? "cp -a and sync -f" : "cp -a",
       .time_at_most = 1.5,
       .rounds = 10},
      fork, cp);
}

Result<void> first_result_from_template(Report& report) {
  const Peer peer;
  HUTCH_LET(place, StateDirectory::open({}));
  const fs::path root = place->path() / "root";
  const fs::path directory = place->path() / "templates";
  // The host's own `true` and its libraries, so that both sandboxes run the same program.
  HUTCH_TRY(peer.run(
      {"sh", "-c",
       R"(mkdir "$0" && cp -L --parents /bin/true /etc/ld.so.cache $(ldd /bin/true | grep -o '/[^ ]*') "$0")",
       root}));
  HUTCH_TRY(Templates{directory}.import_from(root, "bench"));
  const Runtime runtime{{.sandbox = [&](const SessionContext& session) {
    return local_sandbox({.template_name = session.template_name, .template_directory = directory});
  }}};
  const auto first_result = [&](const std::string& name) -> Sampler {
    return [&runtime, name]() -> Result<Seconds> {
      const Stopwatch watch;
      HUTCH_LET(box, runtime.sandbox(make_uid(), {.template_name = name}));
      HUTCH_TRY(succeeded(box.exec({.argv = {"/bin/true"}})));
      const auto elapsed = watch.elapsed();
      HUTCH_TRY(box.destroy());
      return elapsed;
    };
  };
  return report.compare({.measure = "first result from a template",
                         .baseline = "the same without",
                         .time_at_most = 1.5,
                         .rounds = 100},
                        after_a_rest(first_result("bench")), after_a_rest(first_result("")));
}

const Benchmark temporary_fork{"fork", [](Report& report) { return compare_forks(report, false); }};
const Benchmark durable_fork{"durable-fork",
                             [](Report& report) { return compare_forks(report, true); }};
const Benchmark from_template{"template", first_result_from_template};

}  // namespace
}  // namespace hutch::bench
