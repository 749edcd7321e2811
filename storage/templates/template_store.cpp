#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <set>
#include <system_error>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/platform/text/accounts.hpp>
#include <hutch/storage/archive/byte_source.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/template.hpp>
#include <hutch/storage/templates/essentials.hpp>
#include <hutch/storage/templates/layer_store.hpp>
#include <hutch/storage/templates/layered_root.hpp>
#include <hutch/storage/templates/template_store.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch::storage {
namespace {

namespace fs = std::filesystem;

Result<Manifest> read_manifest(const TemplateLayout& layout, const fs::path& file) {
  HUTCH_LET(bytes, read_small_file(file));
  return layout.decode(bytes, file);
}

/// Shares the directory's lock for one import or removal. The last to let go clears away what no
/// template needs, which is also how a crashed import is cleaned up.
class Change {
 public:
  explicit Change(const TemplateLayout& layout) : layout_(layout) {}
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

  ~Change() {
    if (!lock_) {
      return;
    }
    lock_->release();
    if (lock_->acquire(LOCK_EX | LOCK_NB)) {
      std::ignore = discard_unused_layers();
      std::ignore = remove_tree(layout_.drafts());
    }
  }

  Result<void> begin() {
    HUTCH_TRY(check_is_ours());
    HUTCH_TRY(claim_directory(layout_.root(), "template directory"));
    constexpr int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    FileLock lock{Fd{::open(layout_.lock().c_str(), flags, S_IRUSR | S_IWUSR)}};
    if (!lock.acquire(LOCK_SH)) {
      return path_failure("lock", layout_.lock());
    }
    lock_.emplace(std::move(lock));
    return make_directory(layout_.manifests());
  }

 private:
  Result<void> check_is_ours() const {
    const auto exists = [](const fs::path& path) { return ::access(path.c_str(), F_OK) == 0; };
    if ((exists(layout_.layers()) || exists(layout_.drafts())) && !exists(layout_.lock())) {
      return fail(Errc::invalid_config,
                  "{} is not a directory of templates, and Hutch would remove files from it; "
                  "choose another",
                  quoted_path(layout_.root().native()));
    }
    return {};
  }

  /// Keeps every layer if there is a manifest that it cannot read.
  Result<void> discard_unused_layers() const {
    std::set<fs::path> used;
    HUTCH_LET(manifests, list_directory(layout_.manifests()));
    for (const std::string& name : manifests) {
      const fs::path file = layout_.manifests() / name;
      HUTCH_LET(manifest, read_manifest(layout_, file));
      if (!manifest.provisional || ::unlink(file.c_str()) != 0) {
        used.insert(manifest.info.layers.begin(), manifest.info.layers.end());
      }
    }
    HUTCH_LET(layers, list_directory(layout_.layers()));
    for (const std::string& name : layers) {
      if (const fs::path layer = layout_.layers() / name; !used.contains(layer)) {
        // Renaming the layer first means that no half-removed layer ever lies under its digest.
        const ScratchDirectory aside{layout_.layers() / make_uid()};
        HUTCH_TRY(swap_tree(layer, aside.path(), false));
      }
    }
    return {};
  }

  const TemplateLayout& layout_;
  std::optional<FileLock> lock_;
};

Failure taken(const std::string& name) {
  return fail(Errc::already_exists,
              "A template named '{}' exists already; remove it or choose another name", name);
}

class Import {
 public:
  Import(const TemplateLayout& layout, const HostIds& ids, const ImportOptions& options)
      : layout_(layout), ids_(ids), layer_store_(layout, ids), options_(options) {}

  Result<TemplateInfo> run(const std::string& name, const fs::path& source) {
    HUTCH_LET(content, as_every_owner([&] { return read_source(source, layer_store_, options_); }));
    std::error_code ignored;
    TemplateInfo info{.name = name,
                      .source = fs::absolute(source, ignored).lexically_normal(),
                      .layers = content.layers,
                      .env = options_.env,
                      .has_owners = ids_.subordinate.has_value(),
                      .notice = notice_of(content.losses)};
    info.env.insert(content.env.begin(), content.env.end());
    HUTCH_TRY(validate(info.env));
    const auto choose = [](const std::string& given, const std::string& own) {
      return given.empty() ? own : given;
    };
    const std::string workdir = choose(options_.working_directory, content.working_directory);
    workdir_is_made_ = !workdir.empty() && !exists_in(info, workdir);
    if (options_.set_up) {
      HUTCH_TRY(set_up(info, workdir));
    }
    HUTCH_TRY(as_every_owner([&]() -> Result<void> {
      HUTCH_TRY(complete(info, choose(options_.user, content.user), workdir));
      return convert(info);
    }));
    for (const fs::path& layer : info.layers) {
      HUTCH_LET(size, measure_tree(layer, options_.stop));
      info.size += size.bytes;
    }
    info.created_at = Time::clock::now();
    HUTCH_TRY(publish({.info = info}));
    return info;
  }

 private:
  static constexpr std::string_view one_user =
      "The template has one user, who owns every file, so sudo, su and apt will not work in it";

  std::string notice_of(const OwnerLosses& losses) const {
    const std::string reason = why_owners_are_lost(ids_);
    if (ids_.subordinate) {
      return losses.any() ? fmt::format("{}: {}, and becomes root", describe(losses), reason) : "";
    }
    return fmt::format("{}. {}{}The cause: {}. Then import it again", one_user, describe(losses),
                       losses.any() ? ". " : "", reason);
  }

  static bool exists_in(const TemplateInfo& info, const std::string& path) {
    const auto way = as_every_owner([&] { return LayeredRoot{info.layers}.resolve(path); });
    return way && (way->empty() || way->back().mode != 0);
  }

  /// Puts the template's user in slot 0. One whose id no sandbox has becomes the only user.
  Result<void> convert(TemplateInfo& info) const {
    const Owner main{.user = info.user.uid, .group = info.user.gid};
    if (!info.has_owners || main == Owner{}) {
      return {};
    }
    if (std::max(main.user, main.group) > max_sandbox_id) {
      info.has_owners = false;
      info.notice = fmt::format(
          "{}. The cause: its user {}:{} has an id above 65,535. Import it with another user",
          one_user, main.user, main.group);
    }
    const HostIds one_id{.own = ids_.own};
    const LayerStore target{layout_, info.has_owners ? ids_ : one_id};
    const Watch watch{.activity = "Converting layers",
                      .on_progress = options_.on_progress,
                      .stop = options_.stop};
    for (fs::path& layer : info.layers) {
      HUTCH_TRY(watch.report(0, 0));
      HUTCH_LET(converted, target.convert(layer, layer_store_, main, options_.stop));
      layer = std::move(converted);
    }
    return {};
  }

  /// Settles the user and the working directory, and adds what the layers lack.
  Result<void> complete(TemplateInfo& info, const std::string& user,
                        const std::string& workdir) const {
    const LayeredRoot root{info.layers};
    const auto text_of = [&](std::string_view path) {
      const auto file = root.find_file(path);
      return file ? read_small_file(*file).value_or("") : "";
    };
    const auto account = find_account(user, text_of("/etc/passwd"), text_of("/etc/group"));
    if (!account && account.error() == UnknownAccount::user) {
      return fail(Errc::invalid_argument, "Its /etc/passwd has no user {}",
                  quoted_path(user.substr(0, user.rfind(':'))));
    }
    if (!account) {
      return fail(Errc::invalid_argument, "Its /etc/group has no group {}",
                  quoted_path(user.substr(user.rfind(':') + 1)));
    }
    info.user = {
        .name = account->name, .uid = account->uid, .gid = account->gid, .home = account->home};
    info.working_directory = workdir.empty() ? account->home : (fs::path{"/"} / workdir).native();
    HUTCH_LET(draft, layer_store_.draft());
    HUTCH_LET(needed, write_essentials(info, ids_, workdir_is_made_, draft->path()));
    return needed ? add_layer(info, draft->path()) : Result<void>{};
  }

  Result<void> add_layer(TemplateInfo& info, const fs::path& tree) const {
    HUTCH_LET(layer, layer_store_.add_tree(tree, options_.stop));
    push_layer(info.layers, layer);
    return {};
  }

  /// Runs as root, before the user is looked up, since the commands may add that very account.
  Result<void> set_up(TemplateInfo& info, const std::string& workdir) const {
    HUTCH_TRY(as_every_owner([&] { return complete(info, "", workdir); }));
    Manifest provisional{.info = info, .provisional = true};
    provisional.info.name = "set-up-" + make_uid();
    HUTCH_TRY(publish(provisional));
    HUTCH_LET(workspace, layer_store_.draft());
    HUTCH_LET(changes, options_.set_up(provisional.info.name, workspace->path()));
    return as_every_owner([&] { return add_layer(info, changes); });
  }

  Result<void> publish(Manifest manifest) const {
    manifest.subordinate = ids_.subordinate.value_or(Owner{});
    HUTCH_LET(file, layout_.manifest(manifest.info.name));
    HUTCH_LET(draft, layer_store_.draft());
    const fs::path written = draft->path() / "manifest";
    HUTCH_TRY(write_small_file(written, TemplateLayout::encode(manifest), true));
    if (::renameat2(AT_FDCWD, written.c_str(), AT_FDCWD, file.c_str(), RENAME_NOREPLACE) != 0) {
      return errno == EEXIST ? taken(manifest.info.name) : path_failure("write", file);
    }
    return sync_directory(layout_.manifests());
  }

  const TemplateLayout& layout_;
  const HostIds& ids_;
  LayerStore layer_store_;
  const ImportOptions& options_;
  /// Whether the source lacks the working directory, which then belongs to the user.
  bool workdir_is_made_ = false;
};

}  // namespace

Result<TemplateInfo> import_template(const fs::path& directory, const std::string& name,
                                     const fs::path& source, const ImportOptions& options) {
  HUTCH_LET(layout, TemplateLayout::at(directory));
  HUTCH_LET(file, layout.manifest(name));
  HUTCH_TRY(validate(options.env));
  if (::access(file.c_str(), F_OK) == 0) {
    return taken(name);
  }
  if (::access(source.c_str(), F_OK) != 0) {
    return path_failure("import", source);
  }
  HUTCH_LET(ids, host_ids());
  Change change{layout};
  HUTCH_TRY(change.begin());
  auto info = guarded("The import", [&] {
    return Import{layout, *ids, options}.run(name, source);
  });
  if (!info) {
    std::string& message = info.error().message;
    message = fmt::format("Cannot import {}: {}", quoted_path(source.native()), message);
  }
  return info;
}

Result<std::vector<TemplateInfo>> list_templates(const fs::path& directory) {
  HUTCH_LET(layout, TemplateLayout::at(directory));
  HUTCH_LET(files, list_directory(layout.manifests()));
  // Hexadecimal sorts as the names themselves do.
  std::sort(files.begin(), files.end());
  std::vector<TemplateInfo> templates;
  for (const std::string& file : files) {
    auto manifest = read_manifest(layout, layout.manifests() / file);
    if (manifest && !manifest->provisional) {
      templates.push_back(std::move(manifest->info));
    }
  }
  return templates;
}

Result<void> remove_template(const fs::path& directory, const std::string& name) {
  HUTCH_LET(layout, TemplateLayout::at(directory));
  HUTCH_LET(file, layout.manifest(name));
  if (::access(file.c_str(), F_OK) != 0 && errno == ENOENT) {
    return layout.missing(name);
  }
  Change change{layout};
  HUTCH_TRY(change.begin());
  const FileLock lock{Fd{::open(file.c_str(), O_RDONLY | O_CLOEXEC)}};
  struct stat status {};
  if (!lock.acquire(LOCK_EX | LOCK_NB) || ::fstat(lock.fd(), &status) != 0) {
    if (errno == EWOULDBLOCK) {
      return fail(Errc::permission_denied,
                  "The template '{}' is in use; destroy its sandboxes first", name);
    }
    return errno == ENOENT ? layout.missing(name) : path_failure("remove", file);
  }
  // Another process has removed it since, and the name may already be a new template's.
  if (status.st_nlink == 0) {
    return layout.missing(name);
  }
  if (::unlink(file.c_str()) != 0) {
    return path_failure("remove", file);
  }
  return sync_directory(layout.manifests());
}

}  // namespace hutch::storage
