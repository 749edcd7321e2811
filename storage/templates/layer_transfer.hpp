#pragma once

#include <filesystem>
#include <stop_token>
#include <string_view>

#include <hutch/storage/archive/byte_source.hpp>
#include <hutch/storage/templates/template_change.hpp>

// A template goes to another machine as its manifest, and an archive for each layer that is lacking
// there. The archive's users and groups are slots.

namespace hutch::storage {

/// Checks a manifest from another machine. The result's layers are where they belong in this store,
/// whether or not they are there.
Result<TemplateInfo> place_template(const TemplateChange& change, TemplateInfo foreign);

/// Writes the layer of a held template that has this `layer_id` to an empty file.
Result<void> pack_layer(const TemplateInfo& info, std::string_view id, int file,
                        const std::stop_token& stop);

/// Stores one of the layers of a template that `place_template` gave, from a hostile archive.
/// `source` is called on this thread.
Result<void> unpack_layer(const TemplateChange& change, const TemplateInfo& info,
                          const std::filesystem::path& layer, ByteSource source,
                          const std::stop_token& stop);

/// The same for an archive that nobody vouches for. The layer gets an id that follows from its
/// content, and that no layer of another origin has. Use it within `as_every_owner`.
Result<std::filesystem::path> unpack_layer_apart(const TemplateChange& change,
                                                 const TemplateInfo& info, ByteSource source,
                                                 SizeLimit& limit, const std::stop_token& stop);

}  // namespace hutch::storage
