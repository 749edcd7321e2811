#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/platform/json/json_reader.hpp>

// etcd's transactions, as its JSON gateway spells them.

namespace hutch::cluster::etcd {

/// One key, or with an `end` the keys from `key` up to that.
struct Keys {
  std::string key{};
  std::string end{};
};

Keys with_prefix(std::string prefix);

/// The members of a JSON object that name these keys.
std::string to_members(const Keys& keys);

struct Condition {
  std::string json{};
};

Condition absent(const Keys& keys);
Condition present(std::string_view key);
/// Revision 0 is that of an absent key.
Condition last_changed_at(std::string_view key, std::int64_t revision);
Condition leased_by(std::string_view key, std::int64_t lease);

struct Operation {
  std::string json{};
};

/// A `limit` of 0 reads every key.
Operation get(const Keys& keys, std::size_t limit = 0);
Operation put(std::string_view key, std::string_view value, std::int64_t lease = 0);
Operation remove(std::string_view key);

struct Transaction {
  std::vector<Condition> when{};
  std::vector<Operation> then{};
  std::vector<Operation> otherwise{};
};

std::string to_json(const Transaction& transaction);

struct Pair {
  std::string key{};
  std::string value{};
  /// The revision of the key's last change.
  std::int64_t revision = 0;
  std::int64_t lease = 0;
};

Pair read_pair(const JsonReader& fields);

struct Outcome {
  bool succeeded = false;
  /// The store's revision after the transaction.
  std::int64_t revision = 0;
  /// What all the `get`s found, in order.
  std::vector<Pair> pairs{};
  /// Whether a `get` left keys out for its limit.
  bool more = false;
  /// How many keys the `get`s would have found without a limit.
  std::size_t count = 0;

  const Pair* find(std::string_view key) const;
};

Result<Outcome> read_outcome(const JsonReader& reply);

/// A number that is not negative. Protobuf's JSON leaves out a zero.
std::int64_t read_number(const JsonReader& fields, std::string_view name);

}  // namespace hutch::cluster::etcd
