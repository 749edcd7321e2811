#include <algorithm>

#include <nlohmann/json.hpp>

#include <hutch/embed/tools/definition.hpp>
#include <hutch/embed/tools/edit.hpp>
#include <hutch/embed/tools/image.hpp>
#include <hutch/embed/tools/line_window.hpp>
#include <hutch/embed/tools/lookalike.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/platform/keyed_queue.hpp>
#include <hutch/platform/text/base64.hpp>

namespace hutch::tools {
namespace {

/// How much of a file decides what kind it is.
constexpr std::size_t sniffed_bytes = 4096;

/// Adds to `bytes` until there are `enough`, or the file ends.
Task<Result<std::string>> read_on(Stream file, std::string bytes, std::size_t enough) {
  while (bytes.size() < enough) {
    HUTCH_AWAIT_LET(chunk, file.read_async());
    if (chunk.empty()) {
      break;
    }
    bytes += chunk.view();
  }
  co_return bytes;
}

Result<ToolResult> report_image(std::string bytes) {
  HUTCH_LET(size, check_image(bytes));
  std::string type{image_type(bytes)};
  auto text = fmt::format("An image of {} by {} pixels and {} ({}).", size.width, size.height,
                          format_size(bytes.size()), type);
  return ToolResult{.text = std::move(text), .image = ToolImage{std::move(type), std::move(bytes)}};
}

Answer read_file(Call call) {
  const auto path = call.arguments.text("path");
  const auto files = call.files();
  HUTCH_AWAIT_LET(file, suggesting_names(files, path, files.open_read_async(path)));
  const std::stop_callback close{call.options.stop, [stream = file] { stream.close(); }};
  HUTCH_AWAIT_LET(start, read_on(file, {}, sniffed_bytes));
  const bool has_more = start.size() >= sniffed_bytes;
  if (!image_type(start).empty()) {
    HUTCH_AWAIT_LET(whole, read_on(file, start, has_more ? max_image_bytes + 1 : 0));
    co_return report_image(std::move(whole));
  }
  if (const auto encoding = wide_encoding(start); !encoding.empty()) {
    co_return fail(Errc::invalid_argument,
                   "The file is {0}, and this tool reads only UTF-8. Read it with a command, such "
                   "as iconv -f {0} -t UTF-8",
                   encoding);
  }
  if (start.find('\0') < sniffed_bytes) {
    co_return fail(Errc::invalid_argument,
                   "The file is binary: neither UTF-8 text nor a PNG, JPEG, GIF or WebP image. "
                   "Look at it with a command, such as od");
  }
  const auto first = std::max<std::int64_t>(call.arguments.integer("offset").value_or(1), 1);
  LineWindow window{static_cast<std::uint64_t>(first), budget_for(call.arguments.integer("limit"))};
  const auto skipped = start.starts_with(utf8_byte_order_mark) ? utf8_byte_order_mark.size() : 0;
  window.feed(std::string_view{start}.substr(skipped));
  while (has_more && !window.overflowed()) {
    HUTCH_AWAIT_LET(chunk, file.read_async());
    if (chunk.empty()) {
      break;
    }
    window.feed(chunk.view());
  }
  auto text = window.text();
  if (!window.is_utf8()) {
    text +=
        "\n[The file is not UTF-8. Bytes of another encoding are shown as \uFFFD, and the file "
        "can be changed only with a command.]";
  }
  co_return ToolResult{.text = std::move(text)};
}

/// Waits for the sole right, among this process's tool calls, to change a sandbox's files. Models
/// send edits of one file side by side, and without it each would undo the others.
Pending<KeyedQueue::Turn> take_turn(const Sandbox& box) {
  constexpr std::size_t max_waiting = 1024;
  static KeyedQueue writers;
  const auto outcome = new_outcome<KeyedQueue::Turn>(box);
  if (writers.waiting(box.uid()) < max_waiting) {
    writers.enter(box.uid(), [outcome](KeyedQueue::Turn turn) { outcome->set(std::move(turn)); });
  } else {
    outcome->set(fail(Errc::resource_exhausted, "{} writes are waiting already", max_waiting));
  }
  return Pending<KeyedQueue::Turn>{outcome};
}

Pending<void> save(const Files& files, std::string path, std::string content) {
  std::vector<FileWrite> writes;
  writes.push_back({.path = std::move(path), .content = std::move(content), .preserve = true});
  return files.write_all_async(std::move(writes));
}

/// Whether a failed read means that the path has no text whose form a write could keep: the file is
/// missing or too large, or the write will be refused too, in words that fit it better.
bool has_no_text(const Error& error) {
  return error.code == Errc::not_found || error.code == Errc::resource_exhausted ||
         error.code == Errc::invalid_argument || error.code == Errc::permission_denied;
}

/// The content that a file is to get: the decoded bytes, or the text in the form of the old one.
Task<Result<std::string>> content_for(const Call& call) {
  auto text = call.arguments.text("content");
  if (call.arguments.text("encoding") == "base64") {
    std::erase_if(text,
                  [](char letter) { return letter == '\n' || letter == '\r' || letter == ' '; });
    if (auto bytes = from_base64(text)) {
      co_return std::move(*bytes);
    }
    co_return fail(Errc::invalid_argument, "'content' is not base64, so nothing was changed");
  }
  auto reading = call.files().read_async(call.arguments.text("path"));
  const auto old = co_await std::move(reading);
  if (!old && !has_no_text(old.error())) {
    co_return Failure{old.error()};
  }
  co_return replace_whole(old ? *old : std::string_view{}, text);
}

Answer write_file(Call call) {
  const auto path = call.arguments.text("path");
  const auto turn = co_await take_turn(call.box);
  HUTCH_CO_TRY(turn);
  HUTCH_AWAIT_LET(content, content_for(call));
  const auto size = content.size();
  HUTCH_AWAIT(save(call.files(), path, std::move(content)));
  const bool as_given =
      call.arguments.text("encoding") == "base64" || size == call.arguments.text("content").size();
  const std::string_view kept = as_given ? "" : ", keeping its line ends and any byte-order mark";
  co_return result_of(fmt::format("Wrote {} bytes to {}{}.", size, path, kept),
                      {{"path", path}, {"size", size}});
}

Result<std::vector<Edit>> edits_of(const Arguments& arguments) {
  const auto edit_of = [&](const Arguments& one) {
    return Edit{.old_text = one.text("old_string"),
                .new_text = one.text("new_string"),
                .all = (one.has("replace_all") ? one : arguments).flag("replace_all")};
  };
  const auto several = arguments.objects("edits");
  // Some models fill every argument, and leave those that they do not mean empty.
  const bool is_clear =
      several ? arguments.text("old_string").empty() && arguments.text("new_string").empty()
              : arguments.has("old_string") && arguments.has("new_string");
  if (!is_clear) {
    return fail(Errc::invalid_argument, "Give either 'old_string' and 'new_string', or 'edits'");
  }
  if (!several) {
    return std::vector{edit_of(arguments)};
  }
  std::vector<Edit> edits(several->size());
  std::ranges::transform(*several, edits.begin(), edit_of);
  return edits;
}

/// Makes each edit in what the one before it left.
Result<Edited> apply_edits(std::string& content, const std::vector<Edit>& edits,
                           const std::stop_token& stop) {
  Edited all;
  for (std::size_t index = 0; index < edits.size() && !stop.stop_requested(); ++index) {
    auto edited = apply_edit(content, edits[index]);
    if (!edited && edits.size() > 1) {
      edited.error().message = fmt::format("Edit {} of {} failed, so none was made: {}", index + 1,
                                           edits.size(), edited.error().message);
    }
    HUTCH_TRY(edited);
    all.line = index == 0 ? edited->line : all.line;
    all.replacements += edited->replacements;
  }
  if (stop.stop_requested()) {
    return fail(Errc::cancelled, "The call was cancelled, and nothing was changed");
  }
  return all;
}

Answer edit_file(Call call) {
  const auto path = call.arguments.text("path");
  const auto files = call.files();
  HUTCH_CO_LET(edits, edits_of(call.arguments));
  const auto turn = co_await take_turn(call.box);
  HUTCH_CO_TRY(turn);
  HUTCH_AWAIT_LET(content, suggesting_names(files, path, files.read_async(path)));
  HUTCH_CO_LET(edited, apply_edits(content, edits, call.options.stop));
  HUTCH_AWAIT(save(files, path, std::move(content)));
  const auto places =
      edited.replacements == 1 ? "" : fmt::format("in {} places, first ", edited.replacements);
  co_return result_of(
      fmt::format("Edited {} {}at line {}.", path, places, edited.line),
      {{"path", path}, {"line", edited.line}, {"replacements", edited.replacements}});
}

}  // namespace

std::vector<Definition> file_tools() {
  constexpr std::int64_t max_edits = 200;
  const Need need{"files", &Capabilities::files};
  const Parameter path{.name = "path",
                       .type = Type::path,
                       .description = "Absolute, or relative to the working directory.",
                       .required = true,
                       .aliases = {"file_path"}};
  const Parameter old_string{"old_string", Type::text,
                             "The text to replace, with its white space and without line numbers, "
                             "and enough around it to occur only once."};
  const Parameter new_string{"new_string", Type::text, "What to put in its place."};
  const Parameter replace_all{"replace_all", Type::flag, "Replace every occurrence."};
  Parameter edits{.name = "edits",
                  .type = Type::objects,
                  .description =
                      "Several edits, in place of old_string and new_string. Each is "
                      "made in what the one before it left. If one fails, none is made.",
                  .most = max_edits,
                  .items = {old_string, new_string, replace_all}};
  edits.items[0].required = edits.items[1].required = true;
  return {
      {.name = "read_file",
       .title = "Read a file",
       .description = "Returns a range of lines of a text file in the sandbox, each after its "
                      "number and a tab. Or it shows a PNG, JPEG, GIF or WebP image.",
       .need = need,
       .parameters = {path,
                      {"offset", Type::integer, "The first line, counted from 1."},
                      limit_parameter(),
                      user_parameter()},
       .run = read_file},
      {.name = "write_file",
       .title = "Write a file",
       .description = "Makes or replaces a file in the sandbox, and its missing directories. A "
                      "text file with CRLF line ends keeps them.",
       .need = need,
       .effect = ToolEffect::changes,
       .parameters = {path,
                      {"content", Type::text, "The whole new content.", true},
                      {.name = "encoding",
                       .description = "base64 for binary content, which is written exactly.",
                       .choices = {"utf-8", "base64"}},
                      user_parameter()},
       .fields = {{"path", "string"}, {"size", "integer"}},
       .run = write_file},
      {.name = "edit_file",
       .title = "Edit a file",
       .description = "Replaces exact text in a UTF-8 file in the sandbox. If it does not occur, "
                      "or occurs more than once without replace_all, nothing changes. The file "
                      "keeps its line ends, and LF matches CRLF.",
       .need = need,
       .effect = ToolEffect::changes,
       .parameters = {path, old_string, new_string, replace_all, edits, user_parameter()},
       .fields = {{"path", "string"}, {"line", "integer"}, {"replacements", "integer"}},
       .run = edit_file},
  };
}

}  // namespace hutch::tools
