#pragma once

#include <cstdint>

#include <hutch/storage/template_layout.hpp>

namespace hutch::storage {

enum class Collection : std::uint8_t {
  routine,   ///< Does nothing while a change is under way, since that collects when it ends.
  thorough,  ///< Waits for the changes, and spares no cache entry for having been used lately.
};

/// Removes the drafts, old versions, cache entries and layers that nothing needs. It keeps every
/// layer if there is a manifest that it cannot read, and every old version if it cannot tell which
/// are needed.
Result<void> collect_templates(const TemplateLayout& layout, Collection kind);

}  // namespace hutch::storage
