#pragma once

#include <functional>

#include <hutch/embed/templates/templates.hpp>
#include <hutch/messages/log.hpp>

namespace hutch::cli {

/// Calls `pull` with options that show progress on stderr, and that Ctrl-C cancels.
Result<void> with_pull_progress(const std::function<Result<void>(const PullOptions&)>& pull);

/// Prints what a pull has to say once its progress is over.
void log_pull_notice(const LogRecord& record);

}  // namespace hutch::cli
