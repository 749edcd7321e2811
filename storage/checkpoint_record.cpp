#include <hutch/messages/fail.hpp>
#include <hutch/storage/checkpoint_record.hpp>
#include <hutch/storage/record.hpp>

namespace hutch::storage {
namespace {

constexpr RecordFormat layered_checkpoint_format{.kind = "checkpoint", .version = 3};
constexpr RecordFormat whole_checkpoint_format{.kind = "checkpoint", .version = 2};
constexpr RecordFormat ownerless_checkpoint_format{.kind = "checkpoint", .version = 1};

Record record_of(const CheckpointInfo& info) {
  Record record;
  record.add("name", info.name);
  record.add("provider", info.provider);
  record.add("template", info.template_name);
  record.add("session", info.session);
  record.add("uid", info.uid);
  record.add("profile", info.profile);
  record.add_time("created", info.created_at);
  record.add_number("size", static_cast<std::int64_t>(info.size));
  if (info.epoch != 0) {
    record.add_number("epoch", static_cast<std::int64_t>(info.epoch));
  }
  if (info.superseded) {
    record.add("superseded", {});
  }
  return record;
}

CheckpointInfo checkpoint_in(const Record& record) {
  return CheckpointInfo{.name = record.text("name"),
                        .provider = record.text("provider"),
                        .template_name = record.text("template"),
                        .session = record.text("session"),
                        .uid = record.text("uid"),
                        .profile = record.text("profile"),
                        .created_at = record.time("created").value_or(Time{}),
                        .size = static_cast<std::uint64_t>(record.number("size").value_or(0)),
                        .epoch = static_cast<std::uint64_t>(record.number("epoch").value_or(0)),
                        .superseded = record.has("superseded")};
}

}  // namespace

std::string encode_checkpoint(const CheckpointInfo& info) {
  return encode_checkpoint_of_tree(info, false);
}

std::string encode_checkpoint_of_layers(const CheckpointInfo& info) {
  return record_of(info).encode(layered_checkpoint_format);
}

std::string encode_checkpoint_of_tree(const CheckpointInfo& info, bool has_owners) {
  Record record = record_of(info);
  if (has_owners) {
    record.add("owners", {});
  }
  return record.encode(has_owners ? whole_checkpoint_format : ownerless_checkpoint_format);
}

bool tells_of_owners(std::string_view bytes) {
  const auto record = Record::decode(bytes, whole_checkpoint_format, {});
  return record && record->has("owners");
}

Result<CheckpointInfo> decode_checkpoint(std::string_view bytes, std::string_view what) {
  return Record::decode(bytes, whole_checkpoint_format, what).map(checkpoint_in);
}

Result<CheckpointInfo> decode_stored_checkpoint(std::string_view bytes, std::string_view what) {
  return Record::decode(bytes, layered_checkpoint_format, what).map(checkpoint_in);
}

}  // namespace hutch::storage
