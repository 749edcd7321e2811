#include <algorithm>
#include <vector>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/base64.hpp>
#include <hutch/platform/text/number.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/network/http_head.hpp>

namespace hutch::net {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view blanks = " \t";
constexpr std::size_t max_header_lines = 256;

// Takes the text before `separator` off the front.
std::string_view cut(std::string_view& text, char separator) {
  const auto part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

bool is_control(char byte) {
  return (static_cast<unsigned char>(byte) < ' ' && byte != '\t') || byte == '\x7f';
}

bool is_token(std::string_view text) {
  constexpr auto allowed = "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
  return !text.empty() && to_lower(text).find_first_not_of(allowed) == npos;
}

struct Head {
  std::string_view first_line{};
  std::string end_to_end{};
  std::optional<Framing> body{};
  bool closes = false;
};

struct Header {
  std::string name{};
  std::string_view value{};
  std::string_view line{};
};

Result<std::vector<std::string_view>> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    auto line = cut(text, '\n');
    line.remove_suffix(line.ends_with('\r') ? 1 : 0);
    if (std::any_of(line.begin(), line.end(), is_control) || lines.size() > max_header_lines) {
      return fail(Errc::invalid_argument, "The head has a control character or too many lines");
    }
    if (!line.empty()) {
      lines.push_back(line);
    }
  }
  return lines;
}

Result<void> note_framing(const Header& header, Head& head) {
  const auto length = parse_number<std::uint64_t>(header.value);
  const bool counted = header.name == "content-length";
  if (head.body || (counted ? !length : to_lower(header.value) != "chunked")) {
    return fail(Errc::invalid_argument, "The length of the body is unclear");
  }
  head.body = counted ? Framing::of_length(*length) : Framing::chunked();
  return {};
}

Result<Head> parse_head(std::string_view text) {
  HUTCH_LET(lines, lines_of(text));
  Head head{.first_line = lines.empty() ? "" : lines.front()};
  std::string for_this_hop =
      ",connection,proxy-connection,keep-alive,proxy-authorization,te,upgrade,host,";
  std::vector<Header> headers;
  for (std::size_t index = 1; index < lines.size(); ++index) {
    auto rest = lines[index];
    const auto name = cut(rest, ':');
    if (!is_token(name) || name.size() == lines[index].size()) {
      return fail(Errc::invalid_argument, "A header line is malformed");
    }
    headers.push_back({.name = to_lower(name), .value = trim(rest, blanks), .line = lines[index]});
    while (!rest.empty() &&
           (headers.back().name == "connection" || headers.back().name == "proxy-connection")) {
      for_this_hop += to_lower(trim(cut(rest, ','), blanks)) + ',';
    }
  }
  if (for_this_hop.size() > 1024) {
    return fail(Errc::invalid_argument, "The Connection header is too long");
  }
  head.closes = for_this_hop.find(",close,") != npos;
  for (const auto& header : headers) {
    if (header.name == "content-length" || header.name == "transfer-encoding") {
      HUTCH_TRY(note_framing(header, head));
    } else if (for_this_hop.find(',' + header.name + ',') != npos) {
      continue;
    }
    head.end_to_end.append(header.line).append("\r\n");
  }
  return head;
}

bool is_version(std::string_view text) {
  return text == "HTTP/1.1" || text == "HTTP/1.0";
}

bool remove_scheme(std::string_view& url) {
  constexpr std::string_view scheme = "http://";
  const bool present = to_lower(url.substr(0, scheme.size())) == scheme;
  url.remove_prefix(present ? scheme.size() : 0);
  return present;
}

Result<void> read_target(std::string_view target, RequestHead& request) {
  if (request.is_tunnel()) {
    HUTCH_LET(endpoint, parse_endpoint(target));
    request.endpoint = std::move(endpoint);
    return {};
  }
  if (!remove_scheme(target) || target.find('\t') != npos) {
    return fail(Errc::invalid_argument, "Expected an http:// URL, or CONNECT for anything else");
  }
  target = cut(target, '#');
  const auto authority = target.substr(0, target.find_first_of("/?"));
  HUTCH_LET(endpoint, parse_endpoint(authority, 80));
  request.endpoint = std::move(endpoint);
  target.remove_prefix(authority.size());
  request.path = fmt::format("{}{}", target.starts_with('/') ? "" : "/", target);
  return {};
}

}  // namespace

std::optional<std::size_t> head_size(std::string_view bytes) {
  for (auto end = bytes.find('\n'); end != npos; end = bytes.find('\n', end + 1)) {
    const auto rest = bytes.substr(end + 1);
    if (rest.starts_with('\n') || rest.starts_with("\r\n")) {
      return end + (rest.starts_with('\n') ? 2 : 3);
    }
  }
  return std::nullopt;
}

bool RequestHead::is_trace() const {
  return to_lower(method) == "trace";
}

Result<RequestHead> parse_request_head(std::string_view head) {
  HUTCH_LET(parsed, parse_head(head));
  auto rest = parsed.first_line;
  const auto method = cut(rest, ' ');
  const auto target = cut(rest, ' ');
  if (!is_token(method) || !is_version(rest) ||
      (rest == "HTTP/1.0" && parsed.body && !parsed.body->done() && parsed.body->opaque() == 0)) {
    return fail(Errc::invalid_argument, "Expected an HTTP/1.1 request");
  }
  RequestHead request{.method = std::string{method},
                      .version = std::string{rest},
                      .headers = std::move(parsed.end_to_end),
                      .body = parsed.body.value_or(Framing::of_length(0)),
                      .keep_alive = rest == "HTTP/1.1" && !parsed.closes};
  HUTCH_TRY(read_target(target, request));
  return request;
}

Result<Upstream> parse_upstream(std::string_view url) {
  const bool has_scheme = remove_scheme(url);
  url.remove_suffix(url.ends_with('/') ? 1 : 0);
  const auto at = url.rfind('@');
  const auto endpoint = parse_endpoint(url.substr(at + 1), 80);
  if (!has_scheme || !endpoint) {
    // The URL may hold a password.
    return fail(Errc::invalid_config,
                "The upstream proxy must be written http://[USER:PASSWORD@]HOST:PORT");
  }
  Upstream upstream{.endpoint = *endpoint};
  if (at != npos) {
    upstream.authorization = fmt::format("Proxy-Authorization: Basic {}\r\n",
                                         to_base64(percent_decode(url.substr(0, at))));
  }
  return upstream;
}

std::string forwarded(const RequestHead& request, const std::optional<Upstream>& upstream) {
  const std::string authorization = upstream ? upstream->authorization : "";
  auto host = to_string(request.endpoint);
  if (request.is_tunnel()) {
    return fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n", host, authorization);
  }
  if (request.endpoint.port == 80) {
    host.erase(host.rfind(':'));
  }
  return fmt::format("{} {}{} {}\r\nHost: {}\r\n{}{}Connection: close\r\n\r\n", request.method,
                     upstream ? "http://" + host : "", request.path, request.version, host,
                     request.headers, authorization);
}

Result<ResponseHead> parse_response_head(std::string_view head, const RequestHead& request) {
  HUTCH_LET(parsed, parse_head(head));
  auto rest = parsed.first_line;
  const auto version = cut(rest, ' ');
  const int status = parse_number<int>(cut(rest, ' ')).value_or(0);
  // No request asks for an upgrade, since that header is not passed on.
  if (!is_version(version) || status < 100 || status > 999 || status == 101) {
    return fail(Errc::invalid_argument, "Expected an HTTP/1.1 response");
  }
  const bool bodiless = status < 200 || status == 204 || status == 304 || request.method == "HEAD";
  return ResponseHead{
      .status = status,
      .reason = std::string{rest},
      .headers = std::move(parsed.end_to_end),
      .body = bodiless ? Framing::of_length(0) : parsed.body.value_or(Framing::until_close())};
}

std::string forwarded(const ResponseHead& response, bool keep_alive) {
  return fmt::format("HTTP/1.1 {} {}\r\n{}{}\r\n", response.status, response.reason,
                     response.headers,
                     keep_alive || response.is_interim() ? "" : "Connection: close\r\n");
}

std::string own_response(int status, std::string_view message) {
  std::string line{message};
  std::replace_if(line.begin(), line.end(), is_control, ' ');
  return fmt::format(
      "HTTP/1.1 {0} {1}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {2}\r\n"
      "Connection: close\r\n\r\n{1}\n",
      status, line, line.size() + 1);
}

}  // namespace hutch::net
