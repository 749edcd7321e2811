#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <hutch/embed/tools/definition.hpp>
#include <hutch/embed/tools/own_checkpoint.hpp>

namespace hutch::tools {
namespace {

Answer checkpoint(Call call) {
  HUTCH_AWAIT_LET(saved,
                  call.box.snapshot_async(call.arguments.text("name"), call.until_stopped()));
  if (!saved.checkpoint) {
    co_return unsupported("checkpoints");
  }
  const auto& name = saved.checkpoint->name;
  co_return result_of(fmt::format("Saved the checkpoint '{}'.", name), {{"name", name}});
}

Answer restore(Call call) {
  const auto name = call.arguments.text("name");
  HUTCH_AWAIT(check_own_checkpoint(call.box, name));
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
