#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include <hutch/providers/parts/file_service/server/root.hpp>
#include <hutch/providers/parts/file_service/server/wire.hpp>
#include <hutch/providers/walk.hpp>

// A walk in the frames of wire.hpp. After the request, they are:
//
//   -> data                      The options, as words that each begin with a tag and end in NUL.
//   <- (entry data*)* done{4}    The four numbers are the members of `LeftOut`.
namespace hutch::file_server {

void put_walk_options(std::string& out, const WalkOptions& options);
Outcome<WalkOptions> parse_walk_options(const Frame& frame);

/// Turns a walk into frames. After each it calls `sent`, which says whether the client is there.
class WalkSender final : public WalkVisitor {
 public:
  WalkSender(std::string& out, KeepGoing sent) : out_(out), sent_(std::move(sent)) {}

  bool entry(const FileInfo& entry) override;
  bool content(std::string_view bytes) override;
  void finish(const LeftOut& left_out);

 private:
  std::string& out_;
  KeepGoing sent_;
};

/// Turns frames back into a walk, and holds nothing of what it passes on.
class WalkReceiver {
 public:
  explicit WalkReceiver(WalkVisitor& visitor) : visitor_(visitor) {}

  /// Fails with ECANCELED if the visitor has had enough.
  Outcome<void> take(const Frame& frame);

  bool finished() const { return numbers_ == 4; }
  bool had_enough() const { return had_enough_; }
  const LeftOut& left_out() const { return left_out_; }

 private:
  WalkVisitor& visitor_;
  LeftOut left_out_;
  std::size_t numbers_ = 0;
  bool has_entry_ = false;
  bool had_enough_ = false;
};

}  // namespace hutch::file_server
