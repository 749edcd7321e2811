#include <cerrno>
#include <new>
#include <system_error>

#include <hutch/messages/fail.hpp>

namespace hutch {
namespace {

Errc code_for_errno(int number) {
  switch (number) {
    case ENOENT:
    case ESRCH:
      return Errc::not_found;
    case EEXIST:
    case ENOTEMPTY:
      return Errc::already_exists;
    case EACCES:
    case EPERM:
    case EROFS:
      return Errc::permission_denied;
    case EAGAIN:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOBUFS:
    case ENOMEM:
    case ENOSPC:
    case ETOOMANYREFS:
      return Errc::resource_exhausted;
    case E2BIG:
    case EINVAL:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
    case EXDEV:
      return Errc::invalid_argument;
    case ETIMEDOUT:
      return Errc::timeout;
    case ECANCELED:
      return Errc::cancelled;
    default:
      return Errc::internal;
  }
}

}  // namespace

Failure system_failure(int number, std::string_view action) {
  return fail(code_for_errno(number), "{}: {}", action, std::generic_category().message(number));
}

bool tells_of_full_disk(std::string_view message) {
  // Go's programs spell both without the capital.
  return message.find("o space left on device") != std::string_view::npos ||
         message.find("isk quota exceeded") != std::string_view::npos;
}

Error caused_by(Errc code, std::string_view context, const Error& cause) {
  return {.code = code,
          .message = fmt::format("{}: {}", context, cause.message),
          .cause = cause.cause.value_or(cause.code)};
}

Failure exception_failure(std::string_view source) {
  try {
    throw;
  } catch (const tl::bad_expected_access<Error>& access) {
    return Failure{access.error()};
  } catch (const std::bad_alloc&) {
    return fail(Errc::resource_exhausted, "{} ran out of memory", source);
  } catch (const std::system_error& error) {
    return fail(code_for_errno(error.code().value()), "{} threw: {}", source, error.what());
  } catch (const std::exception& error) {
    return fail(Errc::internal, "{} threw: {}", source, error.what());
  } catch (...) {
    return fail(Errc::internal, "{} threw something that is not a std::exception", source);
  }
}

}  // namespace hutch
