#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include <hutch/embed/tools/definition.hpp>
#include <hutch/embed/tools/edit.hpp>
#include <hutch/embed/tools/line_window.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/platform/keyed_queue.hpp>

namespace hutch::tools {
namespace {

Files files_for(const Call& call) {
  return call.box.files(call.until_stopped()).as(call.arguments.text("user"));
}

/// In base64 it is the 5 MiB that models' APIs take.
constexpr std::size_t max_image_bytes = std::size_t{3840} << 10;

/// How much of a file decides what kind it is.
constexpr std::size_t sniffed_bytes = 4096;

/// The media type of an image that models can see, or nothing.
std::string_view image_type(std::string_view start) {
  if (start.starts_with("\x89PNG\r\n\x1a\n")) {
    return "image/png";
  }
  if (start.starts_with("\xff\xd8\xff")) {
    return "image/jpeg";
  }
  if (start.starts_with("GIF87a") || start.starts_with("GIF89a")) {
    return "image/gif";
  }
  const bool webp = start.size() >= 12 && start.starts_with("RIFF") && start.substr(8, 4) == "WEBP";
  return webp ? "image/webp" : "";
}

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
  if (bytes.size() > max_image_bytes) {
    return fail(Errc::resource_exhausted, "The image is larger than {}. Scale it down first",
                format_size(max_image_bytes));
  }
  std::string type{image_type(bytes)};
  auto text = fmt::format("An image of {} ({}).", format_size(bytes.size()), type);
  return ToolResult{.text = std::move(text), .image = ToolImage{std::move(type), std::move(bytes)}};
}

Answer read_file(Call call) {
  const auto files = files_for(call);
  HUTCH_AWAIT_LET(file, files.open_read_async(call.arguments.text("path")));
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

Answer write_file(Call call) {
  const auto path = call.arguments.text("path");
  const auto text = call.arguments.text("content");
  const auto files = files_for(call);
  const auto turn = co_await take_turn(call.box);
  HUTCH_CO_TRY(turn);
  auto reading = files.read_async(path);
  const auto old = co_await std::move(reading);
  if (!old && !has_no_text(old.error())) {
    co_return Failure{old.error()};
  }
  HUTCH_CO_LET(content, replace_whole(old ? *old : std::string_view{}, text));
  const auto size = content.size();
  HUTCH_AWAIT(save(files, path, std::move(content)));
  const std::string_view kept =
      size == text.size() ? "" : ", keeping its line ends and any byte-order mark";
  co_return result_of(fmt::format("Wrote {} bytes to {}{}.", size, path, kept),
                      {{"path", path}, {"size", size}});
}

Answer edit_file(Call call) {
  const auto path = call.arguments.text("path");
  const auto files = files_for(call);
  const auto turn = co_await take_turn(call.box);
  HUTCH_CO_TRY(turn);
  HUTCH_AWAIT_LET(content, files.read_async(path));
  HUTCH_CO_LET(line, replace_once(content, call.arguments.text("old_string"),
                                  call.arguments.text("new_string")));
  HUTCH_AWAIT(save(files, path, std::move(content)));
  co_return result_of(fmt::format("Edited {} at line {}.", path, line),
                      {{"path", path}, {"line", line}});
}

std::string describe(const FileInfo& file, std::string_view name) {
  switch (file.type) {
    case FileType::directory:
      return fmt::format("{}/", name);
    case FileType::symlink:
      return fmt::format("{} -> {}", name, file.symlink_target);
    default:
      return fmt::format("{} ({})", name, format_size(file.size));
  }
}

struct Entry {
  const FileInfo* file;
  std::string_view name;
  std::string line{};
};

/// The upper levels come first, or else `.git` or `node_modules` would crowd out all that follows.
std::vector<Entry> entries_that_fit(const std::vector<FileInfo>& files, std::size_t name_start,
                                    Budget budget) {
  std::map<std::ptrdiff_t, std::vector<Entry>> levels;
  for (const auto& file : files) {
    const auto name = std::string_view{file.path}.substr(name_start);
    levels[std::ranges::count(name, '/')].push_back({&file, name});
  }
  std::vector<Entry> chosen;
  auto bytes = name_start;
  for (auto& [depth, level] : levels) {
    for (auto& entry : level) {
      entry.line = abridged(describe(*entry.file, entry.name), budget.bytes / 2) + "\n";
      bytes += entry.line.size();
      if (chosen.size() == budget.lines || bytes > budget.bytes) {
        return chosen;
      }
      chosen.push_back(std::move(entry));
    }
  }
  return chosen;
}

ToolResult report_files(const std::vector<FileInfo>& files, Budget budget) {
  Json facts{{"entries", Json::array()}};
  if (files.empty()) {
    return result_of("The directory is empty.", facts);
  }
  // Sorted by path, the first entry lies in the directory itself.
  const auto directory = files[0].path.substr(0, files[0].path.rfind('/') + 1);
  facts["directory"] = directory;
  auto text = fmt::format("In {}:\n", directory);
  auto entries = entries_that_fit(files, directory.size(), budget);
  std::ranges::sort(entries, {}, &Entry::file);
  for (const auto& [file, name, line] : entries) {
    text += line;
    facts["entries"].push_back(
        {{"name", name}, {"type", to_string(file->type)}, {"size", file->size}});
  }
  if (entries.size() < files.size()) {
    const auto note = fmt::format(
        "These are {} of {} entries, the upper levels first. For more, list a subdirectory, or "
        "give a larger limit (0 for the most).",
        entries.size(), files.size());
    text += fmt::format("[{}]", note);
    facts["note"] = note;
  }
  return result_of(text, facts);
}

Answer list_files(Call call) {
  const auto path = call.arguments.text("path");
  const auto depth = static_cast<std::uint32_t>(call.arguments.integer("depth").value_or(1));
  const auto files = files_for(call);
  HUTCH_AWAIT_LET(entries, files.list_async(path.empty() ? "." : path, depth));
  co_return report_files(entries, budget_for(call.arguments.integer("limit")));
}

}  // namespace

std::vector<Definition> file_tools() {
  const Need need{"files", &Capabilities::files};
  const Parameter path{"path", Type::path, "Absolute, or relative to the working directory.", true};
  const Parameter limit{"limit", Type::integer,
                        "How many lines to show: by default 200, within about 2,000 tokens. A "
                        "larger number, or 0 for all, raises that to 20,000 tokens."};
  const Field entries{
      "entries", "array", {{"name", "string"}, {"type", "string"}, {"size", "integer"}}};
  std::vector<Definition> tools{
      {.name = "read_file",
       .title = "Read a file",
       .description = "Returns a range of lines of a text file in the sandbox, or shows a PNG, "
                      "JPEG, GIF or WebP image.",
       .need = need,
       .parameters = {path, {"offset", Type::integer, "The first line, counted from 1."}, limit},
       .run = read_file},
      {.name = "write_file",
       .title = "Write a file",
       .description = "Makes or replaces a UTF-8 text file in the sandbox, and its missing "
                      "directories. A file with CRLF line ends keeps them.",
       .need = need,
       .effect = ToolEffect::changes,
       .parameters = {path, {"content", Type::text, "The whole new content.", true}},
       .fields = {{"path", "string"}, {"size", "integer"}},
       .run = write_file},
      {.name = "edit_file",
       .title = "Edit a file",
       .description = "Replaces one exact piece of text in a UTF-8 file in the sandbox. If it "
                      "occurs never or more than once, nothing changes. The file keeps its line "
                      "ends, and LF matches CRLF.",
       .need = need,
       .effect = ToolEffect::changes,
       .parameters = {path,
                      {"old_string", Type::text,
                       "The text to replace, with its white space, and enough around it to occur "
                       "only once.",
                       true},
                      {"new_string", Type::text, "What to put in its place.", true}},
       .fields = {{"path", "string"}, {"line", "integer"}},
       .run = edit_file},
      {.name = "list_files",
       .title = "List files",
       .description = "Lists a directory in the sandbox, hidden files too.",
       .need = need,
       .parameters = {{"path", Type::path, "By default the working directory."},
                      {"depth", Type::integer, "How many levels; by default 1.", false, 1, 64},
                      limit},
       .fields = {{"directory", "string"}, entries, {"note", "string"}},
       .run = list_files},
  };
  for (auto& tool : tools) {
    tool.parameters.push_back(
        {"user", Type::text, "Whom to act as, such as root. By default the sandbox's own user."});
  }
  return tools;
}

}  // namespace hutch::tools
