#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/limits/validate.hpp>

namespace hutch {
namespace {

/// Written so that NaN is out of range too.
template <class Number>
Result<void> check_range(std::string_view name, const std::optional<Number>& limit,
                         std::type_identity_t<Number> least, std::type_identity_t<Number> most,
                         std::string_view range) {
  if (!limit || (*limit >= least && *limit <= most)) {
    return {};
  }
  return fail(Errc::invalid_argument, "The {} limit is {}, but must be {}; leave it out for none",
              name, *limit, range);
}

}  // namespace

Result<void> validate_limits(const Limits& limits) {
  constexpr std::uint64_t exbibyte = std::uint64_t{1} << 60;
  HUTCH_TRY(check_range("memory", limits.memory, 1 << 20, exbibyte, "from 1 MiB to 1 EiB"));
  HUTCH_TRY(check_range("pids", limits.pids, 1, 1 << 22, "from 1 to 4194304"));
  HUTCH_TRY(check_range("cpus", limits.cpus, 0.01, 8192, "from 0.01 to 8192"));
  return check_range("disk", limits.disk, 64 << 10, exbibyte, "from 64 KiB to 1 EiB");
}

}  // namespace hutch
