#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <hutch/embed/checkpoints.hpp>
#include <hutch/embed/tools/definition.hpp>
#include <hutch/embed/tools/text.hpp>

namespace hutch::tools {
namespace {

constexpr std::size_t max_names_shown = 20;

Answer checkpoint(Call call) {
  HUTCH_AWAIT_LET(saved,
                  call.box.snapshot_async(call.arguments.text("name"), call.until_stopped()));
  if (!saved.checkpoint) {
    co_return unsupported("checkpoints");
  }
  const auto& name = saved.checkpoint->name;
  co_return result_of(fmt::format("Saved the checkpoint '{}'.", name), {{"name", name}});
}

Failure no_such_checkpoint(const std::string& name, const std::vector<CheckpointInfo>& all,
                           const std::string& session) {
  std::vector<std::string_view> own;
  for (auto saved = all.rbegin(); saved != all.rend() && own.size() < max_names_shown; ++saved) {
    if (saved->session == session) {
      own.emplace_back(saved->name);
    }
  }
  return fail(
      Errc::not_found, "This session has no checkpoint '{}'. {}", abridged(name),
      own.empty() ? "It has saved none" : fmt::format("Its newest are: {}", fmt::join(own, ", ")));
}

// A runtime's sessions share one set of names, and a model must not reach another's files.
Answer restore(Call call) {
  const auto name = call.arguments.text("name");
  const Checkpoints checkpoints{detail::link_of(call.box)};
  auto asking = checkpoints.info_async(name);
  const auto found = co_await std::move(asking);
  if (!found && found.error().code != Errc::not_found) {
    co_return Failure{found.error()};
  }
  if (!found || found->session != call.box.session()) {
    HUTCH_AWAIT_LET(all, checkpoints.list_async());
    co_return no_such_checkpoint(name, all, call.box.session());
  }
  HUTCH_AWAIT(call.box.restore_async(name, call.until_stopped()));
  co_return result_of(fmt::format("Restored the checkpoint '{}'. Every process has ended.", name),
                      {{"name", name}});
}

}  // namespace

std::vector<Definition> checkpoint_tools() {
  const Need need{"checkpoints", &Capabilities::checkpoints};
  return {
      {.name = "checkpoint",
       .title = "Save a checkpoint",
       .description = "Saves the sandbox's own files, so that restore can bring them back. Mounted "
                      "directories, such as the person's project, and processes are not saved.",
       .need = need,
       .effect = ToolEffect::adds,
       .parameters = {{"name", Type::text, "A name that is not taken. By default one is made up."}},
       .fields = {{"name", "string"}},
       .run = checkpoint},
      {.name = "restore",
       .title = "Restore a checkpoint",
       .description = "Ends every process and puts the sandbox's own files back as they were at a "
                      "checkpoint. Mounted directories stay as they are now.",
       .need = need,
       .effect = ToolEffect::changes,
       .parameters = {{"name", Type::text, "A checkpoint of this session.", true}},
       .fields = {{"name", "string"}},
       .run = restore},
  };
}

}  // namespace hutch::tools
