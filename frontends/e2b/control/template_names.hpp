#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <hutch/embed/templates/building/listed_templates.hpp>
#include <hutch/frontends/e2b/api.hpp>

// E2B's names and tags, and which of them a client may give to a template.

namespace hutch::e2b {

struct TemplateName {
  std::string name{};
  /// Empty if none was written.
  std::string tag{};

  std::string tag_or_default() const {
    return tag.empty() ? std::string{building::default_tag} : tag;
  }
  std::string stored() const { return building::tagged_name(name, tag_or_default()); }
};

/// Reads `[namespace/]name[:tag]`, which is trimmed and put in lower case.
Result<TemplateName> parse_template_name(std::string_view text);

/// The tags in lower case, sorted, and each once. With `name`, each must fit in a template's name.
Result<std::vector<std::string>> parse_tags(const std::string& name,
                                            const std::vector<std::string>& written);

building::ListedTemplates listed_templates(const http::Context& context);

/// Refuses to let a client change what the operator has named: a profile, a snapshot, a template
/// that was made in another way, or one that a profile waits for.
Task<Result<void>> check_clients_own(Api api, std::string name, std::vector<std::string> tags);

}  // namespace hutch::e2b
