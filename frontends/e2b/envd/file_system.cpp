#include <limits>

#include <hutch/frontends/e2b/envd/routes.hpp>
#include <hutch/frontends/e2b/envd/rpc.hpp>
#include <hutch/frontends/e2b/envd/users.hpp>
#include <hutch/messages/timestamp.hpp>
#include <hutch/providers/e2b/wire/spelling.hpp>

namespace hutch::e2b {
namespace {

/// Such as "drwxr-xr-x". A symlink's begins with "L", as in Go.
std::string permissions(const FileInfo& file) {
  std::string text = "-rwxrwxrwx";
  text[0] = file.type == FileType::directory ? 'd' : file.type == FileType::symlink ? 'L' : '-';
  for (std::size_t bit = 0; bit < 9; ++bit) {
    if ((file.mode >> bit & 1U) == 0) {
      text[9 - bit] = '-';
    }
  }
  return text;
}

Json entry_json(const FileInfo& file) {
  Json object{{"name", name_of(file.path)},
              {"path", file.path},
              {"type", to_entry_type(file.type)},
              {"size", std::to_string(file.size)},
              {"mode", file.mode},
              {"permissions", permissions(file)},
              {"owner", file.owner},
              {"group", file.group},
              {"modifiedTime", format_time(file.modified_at)}};
  if (file.type == FileType::symlink) {
    object["isSymlink"] = true;
    object["symlinkTarget"] = file.symlink_target;
  }
  return object;
}

std::string change_json(const FileEvent& event, const std::optional<FileInfo>& file) {
  Json change{{"name", event.name}, {"type", to_event_type(event.change)}};
  if (file) {
    change["entry"] = entry_json(*file);
  }
  return json_text(Json{{"filesystem", change}});
}

Answer read_path(SandboxAccess access, JsonReader request, std::string_view field = "path") {
  HUTCH_CO_LET(path, request.checked(request.text(field)));
  co_return co_await resolve_as_user(access, path);
}

/// For a call that only reads, an empty path means the same as ".".
Answer read_path_or_here(SandboxAccess access, JsonReader request) {
  HUTCH_CO_LET(path, request.checked(request.text("path")));
  const std::string given = path.empty() ? "." : path;
  co_return co_await resolve_as_user(access, given);
}

Answer entry_at(SandboxAccess access, std::string path) {
  HUTCH_AWAIT_LET(file, access.files().stat_async(path));
  co_return answer_of("entry", entry_json(file));
}

Answer stat(SandboxAccess access, JsonReader request) {
  HUTCH_AWAIT_LET(path, read_path_or_here(access, request));
  co_return co_await entry_at(access, path);
}

Answer make_directory(SandboxAccess access, JsonReader request) {
  HUTCH_AWAIT_LET(path, read_path(access, request));
  auto call = access.files().make_directory_async(path);
  auto made = co_await std::move(call);
  // Clients take `already_exists` to mean that the directory is there.
  if (!made && made.error().code == Errc::already_exists) {
    made.error().code = Errc::invalid_argument;
  }
  HUTCH_CO_TRY(made);
  if (!*made) {
    co_return fail(Errc::already_exists, "The directory {} already exists", path);
  }
  co_return co_await entry_at(access, path);
}

Answer move_entry(SandboxAccess access, JsonReader request) {
  HUTCH_AWAIT_LET(source, read_path(access, request, "source"));
  HUTCH_AWAIT_LET(destination, read_path(access, request, "destination"));
  HUTCH_AWAIT(access.files().move_async(source, destination));
  co_return co_await entry_at(access, destination);
}

Answer remove_entry(SandboxAccess access, JsonReader request) {
  HUTCH_AWAIT_LET(path, read_path(access, request));
  HUTCH_AWAIT(access.files().remove_async(path));
  co_return "{}";
}

Answer list_directory(SandboxAccess access, JsonReader request) {
  const auto depth = request.integer("depth", 0, std::numeric_limits<std::uint32_t>::max());
  HUTCH_AWAIT_LET(path, read_path_or_here(access, request));
  HUTCH_AWAIT_LET(files, access.files().list_async(path, depth > 0 ? *depth : 1));
  co_return answer_of("entries", array_of(files, entry_json));
}

Answer watch_directory(Exchange& exchange, SandboxAccess access, JsonReader request) {
  const bool recursive = request.flag("recursive").value_or(false);
  const bool include_entries = request.flag("includeEntry").value_or(false);
  // A malformed request is refused before the stream begins.
  HUTCH_CO_TRY(request.checked(request.text("path")));
  begin_stream(exchange);
  HUTCH_AWAIT_LET(directory, read_path_or_here(access, request));
  HUTCH_AWAIT_LET(watch, access.files().watch_async(directory, recursive));
  const std::stop_callback<std::function<void()>> on_leaving{exchange.left(),
                                                             [watch] { watch.close(); }};
  HUTCH_AWAIT(exchange.write(data_frame(R"({"start":{}})")));
  keep_stream_alive(exchange, R"({"keepalive":{}})");
  while (true) {
    HUTCH_AWAIT_LET(events, watch.next_async());
    std::string frames;
    for (const auto& event : events) {
      std::optional<FileInfo> entry;
      if (include_entries && event.change != FileChange::removed) {
        auto call = access.files().stat_async(directory + "/" + event.name);
        if (auto file = co_await std::move(call)) {
          entry = std::move(*file);
        }
      }
      frames += data_frame(change_json(event, entry));
    }
    HUTCH_AWAIT(exchange.write(std::move(frames)));
  }
}

}  // namespace

void add_file_system_routes(Api api, http::Router& router) {
  const auto add = [&](std::string_view method, http::Handler handler) {
    router.add("POST", fmt::format("/filesystem.Filesystem/{}", method), std::move(handler));
  };
  add("Stat", unary(api, stat));
  add("MakeDir", unary(api, make_directory));
  add("Move", unary(api, move_entry));
  add("Remove", unary(api, remove_entry));
  add("ListDir", unary(api, list_directory));
  add("WatchDir", streaming(api, watch_directory));
}

}  // namespace hutch::e2b
