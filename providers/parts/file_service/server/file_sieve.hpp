#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <hutch/providers/parts/file_service/server/root_walk.hpp>
#include <hutch/providers/parts/file_service/server/tree_walk.hpp>

namespace hutch::file_server {

/// Whether `text` holds `word`, which is ASCII in lower case, in either case.
bool holds_word(std::string_view text, std::string_view word);

/// Passes those files on to a visitor that hold a walk's needles, in the order that they came.
/// Nearly all of a search's time goes on opening and reading files, so other threads may look for
/// the needles meanwhile. The visitor and `keep_going` are called only on the caller's thread.
class FileSieve {
 public:
  FileSieve(const Root& root, const WalkOptions& options, WalkVisitor& visitor, Threads threads);
  FileSieve(const FileSieve&) = delete;
  FileSieve& operator=(const FileSieve&) = delete;
  ~FileSieve();

  /// As in `WalkedTree`.
  bool offer(const WalkedEntry& file, const KeepGoing& keep_going);
  void finish(LeftOut& left_out, const KeepGoing& keep_going);

 private:
  enum class Verdict : std::uint8_t { lacks_needles, wanted, binary, unreadable };

  struct Candidate {
    std::string name{};
    std::string path{};
    Verdict verdict = Verdict::lacks_needles;
  };

  /// Some files of one directory.
  struct Batch {
    std::string directory{};
    std::vector<Candidate> files{};
    bool sifted = false;
  };

  void submit();
  void start_helpers();
  void help();
  void sift_next(std::unique_lock<std::mutex>& lock, std::string& buffer,
                 const KeepGoing& keep_going);
  Verdict sift(const Fd& file, std::string& buffer, const KeepGoing& keep_going) const;
  void deliver_until(std::size_t left, const KeepGoing& keep_going);
  void deliver(const Batch& batch, const KeepGoing& keep_going);
  void send(const Fd& file, const std::string& path, const KeepGoing& keep_going);

  const Root& root_;
  const WalkOptions& options_;
  WalkVisitor& visitor_;
  Threads threads_;
  Batch filling_;
  std::string buffer_;
  LeftOut left_out_;
  std::atomic<bool> ended_ = false;
  /// Guards the two members below, but for the files of a batch that a thread has taken.
  std::mutex mutex_;
  std::deque<Batch> batches_;
  /// How many of the first batches have been taken.
  std::size_t taken_ = 0;
  std::condition_variable submitted_;
  std::condition_variable sifted_;
  std::vector<std::thread> helpers_;
};

}  // namespace hutch::file_server
