#pragma once

#include <string_view>

#include <hutch/storage/template.hpp>

namespace hutch::storage {

/// Whom `USER[:GROUP]` means, by name or number, given the text of /etc/passwd and /etc/group.
/// Empty means root. As in Docker, a number needs no account.
Result<TemplateUser> resolve_user(std::string_view wanted, std::string_view passwd,
                                  std::string_view groups);

}  // namespace hutch::storage
