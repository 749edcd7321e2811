#include <algorithm>
#include <limits>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/base64.hpp>
#include <hutch/supervisor/cluster/directory/transaction.hpp>

namespace hutch::cluster::etcd {
namespace {

Condition compare(const Keys& keys, std::string_view target, std::string_view field,
                  std::string_view relation, std::int64_t number) {
  return {fmt::format(R"({{{},"target":"{}","result":"{}","{}":"{}"}})", to_members(keys), target,
                      relation, field, number)};
}

template <class Part>
std::string joined(const std::vector<Part>& parts) {
  std::string text;
  for (const Part& part : parts) {
    text += text.empty() ? "" : ",";
    text += part.json;
  }
  return text;
}

}  // namespace

// Every prefix here ends with a slash, which has a successor.
Keys with_prefix(std::string prefix) {
  std::string end = prefix;
  ++end.back();
  return {std::move(prefix), std::move(end)};
}

std::string to_members(const Keys& keys) {
  return fmt::format(R"("key":"{}","range_end":"{}")", to_base64(keys.key), to_base64(keys.end));
}

Condition absent(const Keys& keys) {
  return compare(keys, "MOD", "mod_revision", "EQUAL", 0);
}

Condition present(std::string_view key) {
  return compare({std::string{key}}, "MOD", "mod_revision", "GREATER", 0);
}

Condition last_changed_at(std::string_view key, std::int64_t revision) {
  return compare({std::string{key}}, "MOD", "mod_revision", "EQUAL", revision);
}

Condition leased_by(std::string_view key, std::int64_t lease) {
  return compare({std::string{key}}, "LEASE", "lease", "EQUAL", lease);
}

Operation get(const Keys& keys, std::size_t limit) {
  return {fmt::format(R"({{"request_range":{{{},"limit":"{}"}}}})", to_members(keys), limit)};
}

Operation put(std::string_view key, std::string_view value, std::int64_t lease) {
  return {fmt::format(R"({{"request_put":{{"key":"{}","value":"{}","lease":"{}"}}}})",
                      to_base64(key), to_base64(value), lease)};
}

Operation remove(std::string_view key) {
  return {fmt::format(R"({{"request_delete_range":{{"key":"{}"}}}})", to_base64(key))};
}

std::string to_json(const Transaction& transaction) {
  return fmt::format(R"({{"compare":[{}],"success":[{}],"failure":[{}]}})",
                     joined(transaction.when), joined(transaction.then),
                     joined(transaction.otherwise));
}

std::int64_t read_number(const JsonReader& fields, std::string_view name) {
  return fields.integer(name, 0, std::numeric_limits<std::int64_t>::max()).value_or(0);
}

Pair read_pair(const JsonReader& fields) {
  return {.key = fields.bytes("key"),
          .value = fields.bytes("value"),
          .revision = read_number(fields, "mod_revision"),
          .lease = read_number(fields, "lease")};
}

const Pair* Outcome::find(std::string_view key) const {
  const auto found =
      std::find_if(pairs.begin(), pairs.end(), [key](const Pair& pair) { return pair.key == key; });
  return found == pairs.end() ? nullptr : &*found;
}

Result<Outcome> read_outcome(const JsonReader& reply) {
  Outcome outcome{.succeeded = reply.flag("succeeded").value_or(false),
                  .revision = read_number(reply.object("header"), "revision")};
  for (const JsonReader& response : reply.objects("responses")) {
    const JsonReader range = response.object("response_range");
    outcome.more = outcome.more || range.flag("more").value_or(false);
    outcome.count += static_cast<std::size_t>(read_number(range, "count"));
    for (const JsonReader& pair : range.objects("kvs")) {
      outcome.pairs.push_back(read_pair(pair));
    }
  }
  if (const auto checked = reply.check(); !checked) {
    return Failure{caused_by(Errc::internal, "Cannot read etcd's answer", checked.error())};
  }
  return outcome;
}

}  // namespace hutch::cluster::etcd
