#include <algorithm>
#include <cctype>
#include <charconv>

#include <fmt/core.h>

#include <hutch/frontends/http/message.hpp>

namespace hutch::http {
namespace {

char lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

std::string form_decode(std::string_view text) {
  std::string spaced{text};
  std::replace(spaced.begin(), spaced.end(), '+', ' ');
  return percent_decode(spaced);
}

void append_on_one_line(std::string& out, std::string_view text) {
  for (const char letter : text) {
    out += letter == '\r' || letter == '\n' || letter == '\0' ? ' ' : letter;
  }
}

}  // namespace

bool equals_ignoring_case(std::string_view left, std::string_view right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](char one, char other) { return lower(one) == lower(other); });
}

std::optional<std::string_view> find_header(const Headers& headers, std::string_view name) {
  for (const auto& [key, value] : headers) {
    if (equals_ignoring_case(key, name)) {
      return value;
    }
  }
  return std::nullopt;
}

std::vector<std::string_view> split_list(std::string_view text, char separator) {
  std::vector<std::string_view> items;
  while (!text.empty()) {
    const auto item = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), item.size() + 1));
    if (const auto first = item.find_first_not_of(" \t"); first != std::string_view::npos) {
      items.push_back(item.substr(first, item.find_last_not_of(" \t") - first + 1));
    }
  }
  return items;
}

std::string format_headers(const Headers& headers) {
  std::string lines;
  for (const auto& [name, value] : headers) {
    append_on_one_line(lines, name);
    lines += ": ";
    append_on_one_line(lines, value);
    lines += "\r\n";
  }
  return lines;
}

void append_chunk(std::string& out, std::string_view data) {
  const auto size = fmt::format("{:x}\r\n", data.size());
  out.reserve(out.size() + size.size() + data.size() + 2);
  out += size;
  out += data;
  out += "\r\n";
}

std::string_view Request::path() const {
  return std::string_view{target}.substr(0, target.find('?'));
}

std::optional<std::string> Request::query(std::string_view name) const {
  for (auto& [key, value] : query()) {
    if (key == name) {
      return std::move(value);
    }
  }
  return std::nullopt;
}

std::vector<std::pair<std::string, std::string>> Request::query() const {
  return parse_form(std::string_view{target}.substr(std::min(target.size(), path().size() + 1)));
}

std::string Request::parameter(std::string_view name) const {
  const auto found = parameters.find(name);
  return found == parameters.end() ? std::string{} : found->second;
}

Response json_response(int status, std::string json) {
  return {status, {{"Content-Type", "application/json"}}, std::move(json)};
}

Response no_content() {
  return {.status = 204};
}

int status_of(const Error& error) {
  switch (error.code) {
    case Errc::invalid_argument:
    case Errc::invalid_config:
      return 400;
    case Errc::permission_denied:
      return 403;
    case Errc::not_found:
      return 404;
    case Errc::already_exists:
    case Errc::not_ready:
    case Errc::cancelled:
    case Errc::files_lost:
      return 409;
    case Errc::destroyed:
      return 410;
    case Errc::resource_exhausted:
      return 429;
    case Errc::feature_not_supported:
    case Errc::no_sandbox:
    case Errc::isolation_unavailable:
      return 501;
    case Errc::sandbox_lost:
      return 502;
    case Errc::node_unavailable:
      return 503;
    case Errc::timeout:
      return 504;
    case Errc::start_failed:
    case Errc::stop_failed:
    case Errc::destroy_failed:
    case Errc::hook_failed:
    case Errc::mount_failed:
    case Errc::internal:
      break;
  }
  return 500;
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = (byte < 0x80 && std::isalnum(byte) != 0) ||
                       std::string_view{"-._~"}.find(letter) != std::string_view::npos;
    encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char* digits = text.data() + at + 1;
    unsigned char byte = 0;
    if (text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

std::vector<std::pair<std::string, std::string>> parse_form(std::string_view text) {
  std::vector<std::pair<std::string, std::string>> fields;
  for (const auto field : split_list(text, '&')) {
    const auto name = field.substr(0, field.find('='));
    const auto value = field.substr(std::min(field.size(), name.size() + 1));
    fields.emplace_back(form_decode(name), form_decode(value));
  }
  return fields;
}

}  // namespace hutch::http
