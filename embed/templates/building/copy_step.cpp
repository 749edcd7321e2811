#include <sys/stat.h>

#include <algorithm>
#include <limits>
#include <map>

#include <hutch/embed/templates/building/copy_step.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/number.hpp>
#include <hutch/storage/archive/extract.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/record.hpp>
#include <hutch/storage/templates/essentials.hpp>

namespace hutch::building {
namespace {

namespace fs = std::filesystem;

/// Whether a file begins as a tar archive does, compressed or not.
bool is_tar_archive(const fs::path& file, const BuildOptions& options) {
  auto bytes = storage::open_source(file, {.stop = options.stop});
  if (!bytes) {
    return false;
  }
  storage::SizeLimit limit{std::numeric_limits<std::uint64_t>::max()};
  storage::TarReader reader{storage::decompressed(std::move(*bytes), limit, options.stop)};
  const auto first = reader.next();
  return first && first->has_value();
}

/// Hashes which of the files are hard links to each other, since their copies will be too.
void hash_links(const std::vector<storage::CopySource>& sources, storage::Sha256& hash) {
  std::map<storage::FileId, std::size_t> first_names;
  std::size_t number = 0;
  for (const storage::CopySource& source : sources) {
    for (const storage::SourceEntry& entry : source.entries) {
      ++number;
      if (!S_ISREG(entry.status.st_mode) || entry.status.st_nlink < 2) {
        continue;
      }
      const auto [first, is_new] = first_names.emplace(storage::file_id(entry.status), number);
      hash.add(is_new ? "" : fmt::format("link {} {} ", number, first->second));
    }
  }
}

}  // namespace

Result<std::string> CopyStep::read_context(const BuildContext& context) {
  for (const std::string& source : copy_.sources) {
    const auto names = storage::path_names(fs::path{source}.lexically_normal().native());
    if (!names.empty() && names.front() == "..") {
      return fail(Errc::invalid_argument, "The source {} lies outside the build context",
                  storage::quoted_path(source));
    }
  }
  return read(storage::LayeredRoot{{context.directory}}, context.ignored, false);
}

// A symlink is copied as one, since the client has not sent what it leads to.
Result<std::string> CopyStep::read_upload(const UploadedSource& upload) {
  const storage::LayeredRoot root{{upload.tree}};
  const fs::path path = (fs::path{"/"} / upload.path).lexically_normal();
  HUTCH_LET(way, root.resolve(path.parent_path().native()));
  const std::string name = path.filename();
  if (const auto named = storage::LayeredRoot::child(way.empty() ? root.top() : way.back(), name);
      S_ISLNK(named.mode)) {
    storage::SourceEntry link{.place = named.places.front()};
    if (::lstat(link.place.c_str(), &link.status) != 0) {
      return storage::path_failure("read", link.place);
    }
    sources_.push_back({.name = name, .entries = {std::move(link)}});
  } else {
    HUTCH_LET(found,
              storage::find_sources(root, path.native(), storage::IgnoreRules{}, options_.stop));
    sources_ = std::move(found);
  }
  return read(root, storage::IgnoreRules{}, false);
}

Result<std::string> CopyStep::read_stage(const std::vector<fs::path>& layers) {
  return read(storage::LayeredRoot{layers}, storage::IgnoreRules{}, true);
}

Result<std::string> CopyStep::read(const storage::LayeredRoot& root,
                                   const storage::IgnoreRules& ignored, bool from_stage) {
  for (const std::string& pattern : copy_.sources) {
    const std::string path = fs::path{pattern}.lexically_normal();
    HUTCH_LET(found, storage::find_sources(root, path, ignored, options_.stop));
    std::ranges::move(found, std::back_inserter(sources_));
  }
  // A layer never changes, so the place of a file in one stands for its content.
  storage::Sha256 content;
  const std::size_t in_layers = from_stage ? sources_.size() : 0;
  HUTCH_TRY(find_inline_files());
  for (std::size_t index = 0; index < sources_.size(); ++index) {
    if (index >= in_layers) {
      HUTCH_TRY(storage::hash_source(sources_[index], content, options_.stop));
      continue;
    }
    content.add(sources_[index].name + '\0');
    for (const storage::SourceEntry& entry : sources_[index].entries) {
      content.add(entry.path + '\0' + entry.place.native() + '\0');
    }
  }
  hash_links(sources_, content);
  target_.keeps_owners = from_stage;
  HUTCH_TRY(settle_target());

  storage::Record key;
  key.add(copy_.unpacks ? "add" : "copy", content.finish());
  key.add("destination", target_.path);
  key.add("owner", copy_.owner);
  key.add("mode", copy_.mode);
  return key.encode({.kind = "copy"});
}

Result<void> CopyStep::find_inline_files() {
  if (copy_.inline_files.empty()) {
    return {};
  }
  HUTCH_LET(draft, store_.draft());
  inline_files_ = std::move(draft);
  for (const InlineFile& file : copy_.inline_files) {
    if (storage::path_names(file.name) != std::vector{file.name} || file.name == "..") {
      return fail(Errc::invalid_argument, "{} is no name for a file",
                  storage::quoted_path(file.name));
    }
    storage::SourceEntry entry{.place = inline_files_->path() / std::to_string(sources_.size())};
    HUTCH_TRY(storage::write_small_file(entry.place, file.content, false));
    if (::chmod(entry.place.c_str(), 0644) != 0 ||
        ::stat(entry.place.c_str(), &entry.status) != 0) {
      return storage::path_failure("write", entry.place);
    }
    sources_.push_back({.name = file.name, .entries = {std::move(entry)}});
  }
  return {};
}

Result<void> CopyStep::settle_target() {
  target_.path = copy_.destination + (sources_.size() > 1 ? "/" : "");
  if (!copy_.mode.empty()) {
    target_.mode = parse_number<mode_t>(copy_.mode, 8);
    if (!target_.mode || *target_.mode > ALLPERMS) {
      return fail(Errc::invalid_argument, "--chmod takes an octal number, such as 755");
    }
  }
  if (!copy_.owner.empty()) {
    // A number alone is the group's too.
    const bool is_number = parse_number<std::uint32_t>(copy_.owner).has_value();
    HUTCH_LET(user, storage::find_user(layers_,
                                       is_number ? copy_.owner + ':' + copy_.owner : copy_.owner));
    if (store_.ids().subordinate && std::max(user.uid, user.gid) > max_sandbox_id) {
      return fail(Errc::invalid_argument, "A sandbox has no id above 65,535");
    }
    target_.owner = Owner{.user = user.uid, .group = user.gid};
  }
  return {};
}

Result<void> CopyStep::write(const fs::path& layer) const {
  storage::LayerWriter writer{store_, layers_, layer, options_.stop};
  for (const storage::CopySource& source : sources_) {
    HUTCH_LET(unpacked, copy_.unpacks ? unpack(source, writer) : false);
    if (!unpacked) {
      HUTCH_TRY(writer.copy(source, target_));
    }
  }
  return writer.finish();
}

Result<bool> CopyStep::unpack(const storage::CopySource& file, storage::LayerWriter& writer) const {
  const storage::SourceEntry& archive = file.entries.front();
  if (!S_ISREG(archive.status.st_mode) || !is_tar_archive(archive.place, options_)) {
    return false;
  }
  // An archive is unpacked apart, where it can meet no symlink of the image, and then copied.
  HUTCH_LET(draft, store_.draft());
  HUTCH_LET(bytes, storage::open_source(archive.place, {.stop = options_.stop}));
  storage::SizeLimit limit{options_.max_bytes};
  storage::TarReader reader{storage::decompressed(std::move(bytes), limit, options_.stop)};
  storage::OwnerPlacer owners = store_.placer();
  if (const auto done = extract(reader, draft->path(), limit, {.owners = &owners}); !done) {
    return fail(done.error().code, "Cannot unpack {}: {}", storage::quoted_path(file.name),
                done.error().message);
  }
  HUTCH_LET(members, storage::find_sources(storage::LayeredRoot{{draft->path()}}, "/",
                                           storage::IgnoreRules{}, options_.stop));
  storage::CopyTarget target = target_;
  target.keeps_owners = true;
  HUTCH_TRY(writer.copy(members.front(), target));
  return true;
}

}  // namespace hutch::building
