#include <unistd.h>

#include <cstdlib>
#include <vector>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/own_programs.hpp>
#include <hutch/providers/monty/monty.hpp>

// monty.hpp defines it in a program that is built against an installed Hutch.
extern "C" [[gnu::weak]] const char* const hutch_installed_monty_worker;

namespace hutch {
namespace {

constexpr std::string_view how_to_get =
    "Install npm and build Hutch again, or run `npm pack " HUTCH_MONTY_PACKAGE
    "@" HUTCH_MONTY_VERSION "`, unpack the archive and set HUTCH_MONTY_WORKER to its package/monty";

bool is_program(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
}

std::vector<std::filesystem::path> usual_places() {
  std::vector<std::filesystem::path> places;
  if (const auto own = own_programs_directory(); !own.empty()) {
    places.push_back(own / "monty");
  }
  if (&hutch_installed_monty_worker != nullptr) {
    places.emplace_back(hutch_installed_monty_worker);
  }
  places.emplace_back(HUTCH_MONTY_AT_BUILD);
  return places;
}

}  // namespace

Result<std::filesystem::path> find_monty_worker(const std::filesystem::path& named) {
  const char* variable = ::secure_getenv("HUTCH_MONTY_WORKER");
  const std::filesystem::path chosen = !named.empty() || variable == nullptr ? named : variable;
  if (!chosen.empty()) {
    std::error_code unknown;
    if (auto whole = std::filesystem::absolute(chosen, unknown); is_program(whole)) {
      return whole;
    }
    return fail(Errc::not_found, "Monty's worker {} is not an executable file. {}", chosen.string(),
                how_to_get);
  }
  for (auto& place : usual_places()) {
    if (is_program(place)) {
      return std::move(place);
    }
  }
  return fail(Errc::not_found, "Monty's worker is not installed. {}", how_to_get);
}

}  // namespace hutch
