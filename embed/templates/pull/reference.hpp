#pragma once

#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>

namespace hutch::pull {

inline constexpr std::string_view docker_hub = "docker.io";

/// The name of an image, with Docker's defaults filled in.
struct Reference {
  /// `HOST[:PORT]`, in lower case.
  std::string registry{};
  std::string path{};
  /// `:TAG` or `@sha256:HEX`.
  std::string version{};

  /// `docker://REGISTRY/PATH:TAG`, which is what skopeo is given, and a pulled template's `source`.
  std::string url() const;

  /// As people write it: "python:3.12" for "docker.io/library/python:3.12".
  std::string short_form() const;

  /// The short form, cut down to a template's name if it is too long for one.
  std::string template_name() const;
};

/// Reads `[HOST[:PORT]/]PATH[:TAG][@DIGEST]`. A digest overrides a tag.
Result<Reference> parse_reference(std::string_view text);

/// Whether `text` is `sha256:` and 64 hexadecimal digits.
bool is_digest(std::string_view text);

}  // namespace hutch::pull
