#include <sys/utsname.h>

#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/templates/digest.hpp>
#include <hutch/storage/templates/image.hpp>
#include <hutch/storage/templates/layered_root.hpp>

namespace hutch::storage {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::size_t max_image_layers = 512;
constexpr int max_nested_indexes = 4;
constexpr std::string_view digest_prefix = "sha256:";

bool is_hex_digest(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// The digest that a file's name states, if it states one.
std::string digest_in(const std::string& name) {
  const std::string stem = fs::path{name}.stem();
  const bool states = name.starts_with("blobs/") || name.ends_with(".json");
  return states && is_hex_digest(stem) ? stem : "";
}

Result<std::string> hex_of(const Json& digest) {
  const auto text = digest.get<std::string>();
  if (!text.starts_with(digest_prefix) || !is_hex_digest(text.substr(digest_prefix.size()))) {
    return fail(Errc::invalid_argument, "Its digest {} is no SHA-256", quoted_path(text));
  }
  return text.substr(digest_prefix.size());
}

Result<std::string> blob_of(const Json& descriptor) {
  HUTCH_LET(hex, hex_of(descriptor.at("digest")));
  return "blobs/sha256/" + hex;
}

/// A member of an object. Writers leave out, or set to null, what they have nothing for.
const Json& member(const Json& object, const char* key) {
  static const Json none;
  const auto found = object.find(key);
  return found != object.end() ? *found : none;
}

std::string text_member(const Json& object, const char* key) {
  const Json& value = member(object, key);
  return value.is_null() ? "" : value.get<std::string>();
}

/// What a platform or a configuration is for, if that is not this machine.
std::optional<std::string> foreign_platform(const Json& description) {
  const std::string system = text_member(description, "os");
  const std::string architecture = text_member(description, "architecture");
  if ((system.empty() || system == "linux") &&
      (architecture.empty() || architecture == host_architecture())) {
    return std::nullopt;
  }
  return system + "/" + architecture;
}

/// Whether this machine's processor runs a variant of its architecture, such as amd64's "v3".
bool runs_variant(const std::string& variant) {
#ifdef __x86_64__
  const bool v2 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  const bool v3 = v2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                  __builtin_cpu_supports("fma");
  const bool v4 = v3 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return variant.empty() || variant == "v1" || (variant == "v2" && v2) || (variant == "v3" && v3) ||
         (variant == "v4" && v4);
#else
  return variant.empty() || variant == "v8";
#endif
}

/// What an index's entry is an image of. Entries for the platforms of one image have the same
/// answer, and an entry that names no platform is an image of its own.
std::string image_named_by(const Json& descriptor) {
  if (member(descriptor, "platform").is_null()) {
    return text_member(descriptor, "digest");
  }
  const Json& annotations = member(descriptor, "annotations");
  return text_member(annotations, "io.containerd.image.name") + " " +
         text_member(annotations, "org.opencontainers.image.ref.name");
}

Failure not_one_image(std::size_t count) {
  return fail(Errc::invalid_argument, "It holds {} images for linux/{}; save exactly one", count,
              host_architecture());
}

class ImageReader {
 public:
  explicit ImageReader(const fs::path& directory) : root_({directory}) {}

  Result<Image> read() const {
    HUTCH_LET(parts,
              root_.find_file("oci-layout") && !is_one_docker_image() ? read_oci() : read_docker());
    HUTCH_LET(config, read_document(parts.config));
    if (const auto platform = foreign_platform(config)) {
      return fail(Errc::invalid_argument, "The image is for {}, and this machine is linux/{}",
                  quoted_path(*platform), host_architecture());
    }
    Image image = settings_of(member(config, "config"));
    const Json& digests = member(member(config, "rootfs"), "diff_ids");
    if (digests.size() != parts.layers.size() || digests.size() > max_image_layers) {
      return fail(Errc::invalid_argument,
                  "The image has {} layers and digests for {}; at most {} fit", parts.layers.size(),
                  digests.size(), max_image_layers);
    }
    for (const std::string& name : parts.layers) {
      const fs::path file = root_.find_file(name).value_or(fs::path{});
      HUTCH_LET(digest, hex_of(digests.at(image.layers.size())));
      image.layers.push_back({.file = file, .file_digest = digest_in(name), .tar_digest = digest});
    }
    return image;
  }

 private:
  /// The names of an image's files.
  struct Parts {
    std::string config{};
    std::vector<std::string> layers{};
  };

  static Image settings_of(const Json& config) {
    Image image{.working_directory = text_member(config, "WorkingDir"),
                .user = text_member(config, "User")};
    for (const Json& assignment : member(config, "Env")) {
      const auto text = assignment.get<std::string>();
      if (const std::size_t equals = text.find('='); equals != std::string::npos) {
        image.env[text.substr(0, equals)] = text.substr(equals + 1);
      }
    }
    return image;
  }

  Result<fs::path> find(const std::string& name) const {
    if (auto file = root_.find_file(name)) {
      return *file;
    }
    return fail(Errc::invalid_argument, "The image lacks its file {}", quoted_path(name));
  }

  Result<Json> read_document(const std::string& name) const {
    HUTCH_LET(file, find(name));
    HUTCH_LET(bytes, read_small_file(file));
    if (const std::string digest = digest_in(name); !digest.empty() && digest != sha256_of(bytes)) {
      return fail(Errc::invalid_argument, "Its file {} does not match its digest",
                  quoted_path(name));
    }
    return Json::parse(bytes);
  }

  /// Docker writes both kinds of index. Only its own leaves out platforms that were not saved.
  bool is_one_docker_image() const {
    const auto manifest = read_document("manifest.json");
    return manifest && manifest->size() == 1;
  }

  Result<Parts> read_docker() const {
    HUTCH_LET(manifest, read_document("manifest.json"));
    if (manifest.size() != 1) {
      return not_one_image(manifest.size());
    }
    Parts parts{.config = manifest.at(0).at("Config").get<std::string>()};
    for (const Json& layer : member(manifest.at(0), "Layers")) {
      parts.layers.push_back(layer.get<std::string>());
    }
    return parts;
  }

  Result<Parts> read_oci() const {
    std::string name = "index.json";
    for (int depth = 0; depth <= max_nested_indexes; ++depth) {
      HUTCH_LET(document, read_document(name));
      if (!document.contains("manifests")) {
        return parts_of(document);
      }
      HUTCH_LET(chosen, choose(document.at("manifests")));
      name = std::move(chosen);
    }
    return fail(Errc::invalid_argument, "Its indexes are nested too deeply");
  }

  /// The first entry that this machine runs, as the OCI specification asks. An archive of several
  /// images is refused, since nothing says which of them is meant.
  static Result<std::string> choose(const Json& descriptors) {
    std::vector<const Json*> fitting;
    std::set<std::string> images;
    std::set<std::string> digests;
    for (const Json& descriptor : descriptors) {
      if (!foreign_platform(member(descriptor, "platform")) &&
          digests.insert(text_member(descriptor, "digest")).second) {
        fitting.push_back(&descriptor);
        images.insert(image_named_by(descriptor));
      }
    }
    if (images.size() != 1) {
      return not_one_image(images.size());
    }
    const auto first = std::find_if(fitting.begin(), fitting.end(), [](const Json* descriptor) {
      return runs_variant(text_member(member(*descriptor, "platform"), "variant"));
    });
    return blob_of(first != fitting.end() ? **first : *fitting.front());
  }

  static Result<Parts> parts_of(const Json& manifest) {
    HUTCH_LET(config, blob_of(manifest.at("config")));
    Parts parts{.config = config};
    for (const Json& descriptor : member(manifest, "layers")) {
      HUTCH_LET(layer, blob_of(descriptor));
      parts.layers.push_back(layer);
    }
    return parts;
  }

  LayeredRoot root_;
};

}  // namespace

std::string architecture_name(std::string_view machine) {
  return std::string{machine == "x86_64" ? "amd64" : machine == "aarch64" ? "arm64" : machine};
}

std::string host_architecture() {
  utsname system{};
  ::uname(&system);
  return architecture_name(system.machine);
}

bool is_image(const fs::path& directory) {
  const LayeredRoot root{{directory}};
  if (root.find_file("oci-layout") && root.find_file("index.json")) {
    return true;
  }
  const auto file = root.find_file("manifest.json");
  const Json manifest =
      Json::parse(file ? read_small_file(*file).value_or("") : "", nullptr, false);
  return manifest.is_array() && !manifest.empty() && manifest.front().contains("Layers");
}

Result<Image> read_image(const fs::path& directory) {
  try {
    return ImageReader{directory}.read();
  } catch (const Json::exception& error) {
    return fail(Errc::invalid_argument, "The image's description is malformed: {}", error.what());
  }
}

}  // namespace hutch::storage
