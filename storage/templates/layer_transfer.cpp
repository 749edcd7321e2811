#include <algorithm>
#include <set>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/archive/extract.hpp>
#include <hutch/storage/archive/tar_writer.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/templates/digest.hpp>
#include <hutch/storage/templates/layer_transfer.hpp>

namespace hutch::storage {
namespace {

constexpr const char* packed_layer_name = "layer";

bool is_layer_id(std::string_view text) {
  return text.size() >= layer_id_size &&
         text.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
}

/// Begins the ids of the layers that came in exported templates. All others are hexadecimal.
constexpr char apart_mark = 'x';

/// A template that came from a file has the version that the file claimed, and other layer ids.
bool fits_version(const TemplateInfo& info) {
  const auto is_apart = [](const auto& layer) { return layer_id(layer).starts_with(apart_mark); };
  return version_of(info) == info.version ||
         (is_version(info.version) && std::ranges::all_of(info.layers, is_apart));
}

Owner main_user_of(const TemplateInfo& info) {
  return info.has_owners ? Owner{.user = info.user.uid, .group = info.user.gid} : Owner{};
}

Result<std::unique_ptr<ScratchDirectory>> extract_layer(const TemplateChange& change,
                                                        const TemplateInfo& info, ByteSource source,
                                                        SizeLimit& limit,
                                                        const std::stop_token& stop) {
  TarReader reader{
      decompressed([source = std::move(source)] { return as_caller(source); }, limit, stop)};
  OwnerPlacer owners{change.ids(), /*keeps_setuid=*/info.has_owners};
  HUTCH_LET(draft, change.layers().draft());
  HUTCH_TRY(
      extract(reader, draft->path(), limit,
              {.whiteouts = Whiteouts::overlay, .folder = packed_layer_name, .owners = &owners}));
  if (owners.losses().any()) {
    return fail(Errc::invalid_argument, "In one of its layers, {}", describe(owners.losses()));
  }
  return Result<std::unique_ptr<ScratchDirectory>>{std::move(draft)};
}

}  // namespace

Result<TemplateInfo> place_template(const TemplateChange& change, TemplateInfo foreign) {
  std::set<std::string> ids;
  for (auto& layer : foreign.layers) {
    const std::string id = layer_id(layer);
    if (!is_layer_id(id) || !ids.insert(id).second) {
      return fail(Errc::invalid_argument, "Its manifest has a malformed list of layers");
    }
    layer = change.layers().place_of_id(id);
  }
  if (ids.empty() || ids.size() > max_template_layers || !fits_version(foreign)) {
    return fail(Errc::invalid_argument, "Its manifest does not match its version");
  }
  HUTCH_TRY(validate(foreign.env));
  if (foreign.has_owners && !change.ids().subordinate) {
    return fail(Errc::isolation_unavailable,
                "It has several users, and a sandbox here can have only one: {}",
                change.ids().shortfall);
  }
  return foreign;
}

Result<void> pack_layer(const TemplateInfo& info, std::string_view id, int file,
                        const std::stop_token& stop) {
  const auto layer = std::ranges::find(info.layers, id, layer_id);
  if (layer == info.layers.end()) {
    return fail(Errc::not_found, "The template '{}' has no such layer", info.name);
  }
  HUTCH_LET(ids, host_ids());
  TarWriter writer{file};
  HUTCH_TRY(pack_tree(writer, *layer,
                      {.folder = packed_layer_name, .ids = info.has_owners ? ids.get() : nullptr},
                      {.activity = "Packing", .stop = stop}));
  return writer.finish();
}

Result<void> unpack_layer(const TemplateChange& change, const TemplateInfo& info,
                          const std::filesystem::path& layer, ByteSource source,
                          const std::stop_token& stop) {
  // A template that was imported with a higher limit says so by its size.
  SizeLimit limit{std::max(ImportOptions{}.max_bytes, 2 * info.size)};
  HUTCH_LET(draft, extract_layer(change, info, std::move(source), limit, stop));
  HUTCH_TRY(as_every_owner(
      [&] { return change.layers().add_at(layer, draft->path(), main_user_of(info)); }));
  return {};
}

Result<std::filesystem::path> unpack_layer_apart(const TemplateChange& change,
                                                 const TemplateInfo& info, ByteSource source,
                                                 SizeLimit& limit, const std::stop_token& stop) {
  HUTCH_LET(draft, extract_layer(change, info, std::move(source), limit, stop));
  HUTCH_LET(content, tree_digest(draft->path(), change.ids(), stop));
  const Owner main = main_user_of(info);
  const std::string digest = sha256_of(fmt::format("{} for {}:{}", content, main.user, main.group));
  const std::string id = apart_mark + digest.substr(0, layer_id_size - 1);
  return change.layers().add_at(change.layers().place_of_id(id), draft->path(), main);
}

}  // namespace hutch::storage
