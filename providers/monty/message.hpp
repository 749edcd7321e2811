#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <protozero/pbf_reader.hpp>

namespace hutch::monty {

/// A protobuf message from a worker, read by field number. Protozero only asserts a field's wire
/// type, so a field of the wrong one counts as absent here. Malformed bytes throw its exceptions.
class Message {
 public:
  explicit Message(std::string_view bytes = {}) : bytes_(bytes) {}

  std::string_view bytes() const { return bytes_; }

  /// The number of the first field, which tells the alternative of a `oneof`. Zero if empty.
  std::uint32_t kind() const {
    auto fields = reader();
    return fields.next() ? fields.tag() : 0;
  }

  std::optional<std::uint64_t> find_number(std::uint32_t field) const {
    auto fields = reader();
    if (!fields.next(field, protozero::pbf_wire_type::varint)) {
      return std::nullopt;
    }
    return fields.get_uint64();
  }

  std::uint64_t number(std::uint32_t field) const { return find_number(field).value_or(0); }

  double real(std::uint32_t field) const {
    auto fields = reader();
    return fields.next(field, protozero::pbf_wire_type::fixed64) ? fields.get_double() : 0;
  }

  std::string_view text(std::uint32_t field) const { return repeated(field).next().value_or(""); }

  Message child(std::uint32_t field) const { return Message{text(field)}; }

  /// Steps through the strings or messages of a repeated field.
  class Repeated {
   public:
    Repeated(protozero::pbf_reader fields, std::uint32_t field) : fields_(fields), field_(field) {}

    std::optional<std::string_view> next() {
      if (!fields_.next(field_, protozero::pbf_wire_type::length_delimited)) {
        return std::nullopt;
      }
      const auto view = fields_.get_view();
      return std::string_view{view.data(), view.size()};
    }

   private:
    protozero::pbf_reader fields_;
    std::uint32_t field_;
  };

  Repeated repeated(std::uint32_t field) const { return {reader(), field}; }

 private:
  protozero::pbf_reader reader() const { return {bytes_.data(), bytes_.size()}; }

  std::string_view bytes_;
};

}  // namespace hutch::monty
