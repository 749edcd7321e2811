#include <fcntl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <system_error>
#include <utility>

#include <hutch/providers/parts/file_service/server/file_sieve.hpp>

namespace hutch::file_server {
namespace {

constexpr std::size_t files_per_batch = 32;
constexpr std::size_t max_batches = 64;
constexpr unsigned max_sifting_threads = 8;
constexpr std::size_t sifted_bytes = std::size_t{64} << 10;

/// Setting this bit makes a letter lower case. It confuses some other characters too, which only
/// lets more files through.
constexpr char case_bit = 0x20;

/// If a FIFO has taken the file's place meanwhile, opening does not block and reading fails.
Fd open_to_search(const Outcome<Fd>& directory, const std::string& name) {
  constexpr int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  return Fd{directory ? ::openat(directory->get(), name.c_str(), flags) : -1};
}

}  // namespace

bool holds_word(std::string_view text, std::string_view word) {
  using Lanes = char __attribute__((vector_size(16)));
  const auto is_at = [&](std::size_t at) {
    return std::ranges::equal(text.substr(at, word.size()), word, [](char left, char right) {
      return (left | case_bit) == (right | case_bit);
    });
  };
  // Three of the word's characters are compared at sixteen places at once.
  const auto agrees = [&](std::size_t at, std::size_t index) {
    Lanes lanes;
    std::memcpy(&lanes, text.data() + at + index, sizeof lanes);
    return (lanes | case_bit) == static_cast<char>(word[index] | case_bit);
  };
  std::size_t at = 0;
  for (; !word.empty() && at + word.size() + sizeof(Lanes) <= text.size(); at += sizeof(Lanes)) {
    const auto hits = agrees(at, 0) & agrees(at, word.size() / 2) & agrees(at, word.size() - 1);
    const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(hits);
    for (std::size_t lane = 0; (halves[0] | halves[1]) != 0 && lane < sizeof(Lanes); ++lane) {
      if (hits[lane] != 0 && is_at(at + lane)) {
        return true;
      }
    }
  }
  for (; at + word.size() <= text.size(); ++at) {
    if (is_at(at)) {
      return true;
    }
  }
  return false;
}

FileSieve::FileSieve(const Root& root, const WalkOptions& options, WalkVisitor& visitor,
                     Threads threads)
    : root_(root), options_(options), visitor_(visitor), threads_(threads) {}

FileSieve::~FileSieve() {
  std::unique_lock lock{mutex_};
  ended_ = true;
  lock.unlock();
  submitted_.notify_all();
  for (auto& helper : helpers_) {
    helper.join();
  }
}

bool FileSieve::offer(const WalkedEntry& file, const KeepGoing& keep_going) {
  if (filling_.files.size() == files_per_batch || filling_.directory != file.directory) {
    submit();
    deliver_until(helpers_.empty() ? 0 : max_batches, keep_going);
    filling_.directory = file.directory;
  }
  filling_.files.push_back({.name = file.name, .path = file.path});
  return !ended_;
}

void FileSieve::finish(LeftOut& left_out, const KeepGoing& keep_going) {
  threads_ = Threads::one;
  submit();
  deliver_until(0, keep_going);
  left_out.binary += left_out_.binary;
  left_out.unreadable += left_out_.unreadable;
}

void FileSieve::submit() {
  if (filling_.files.empty()) {
    return;
  }
  if (std::exchange(threads_, Threads::one) == Threads::several && !options_.needles.empty()) {
    start_helpers();
  }
  std::unique_lock lock{mutex_};
  batches_.push_back(std::exchange(filling_, {}));
  lock.unlock();
  submitted_.notify_one();
}

void FileSieve::start_helpers() {
  const auto count = std::min(std::thread::hardware_concurrency(), max_sifting_threads);
  try {
    while (helpers_.size() + 1 < count) {
      helpers_.emplace_back([this] { help(); });
    }
  } catch (const std::system_error&) {
    // At a limit on processes, the search goes on with the threads that it has.
    return;
  }
}

void FileSieve::help() {
  std::string buffer;
  const KeepGoing keep_going = [this] { return !ended_; };
  std::unique_lock lock{mutex_};
  while (!ended_) {
    taken_ < batches_.size() ? sift_next(lock, buffer, keep_going) : submitted_.wait(lock);
  }
}

void FileSieve::sift_next(std::unique_lock<std::mutex>& lock, std::string& buffer,
                          const KeepGoing& keep_going) {
  Batch& batch = batches_[taken_++];
  lock.unlock();
  buffer.resize(sifted_bytes);
  const auto directory = root_.open(batch.directory, O_PATH | O_DIRECTORY);
  for (auto& file : batch.files) {
    file.verdict = options_.needles.empty()
                       ? Verdict::wanted
                       : sift(open_to_search(directory, file.name), buffer, keep_going);
  }
  lock.lock();
  batch.sifted = true;
  sifted_.notify_one();
}

FileSieve::Verdict FileSieve::sift(const Fd& file, std::string& buffer,
                                   const KeepGoing& keep_going) const {
  // Each read repeats the end of the one before, so that no needle is cut in two.
  constexpr std::size_t overlap = max_needle_bytes;
  std::uint64_t found = 0;
  std::size_t kept = 0;
  for (off_t offset = 0; offset < std::ssize(buffer) || keep_going();) {
    const auto count = retry_interrupted(
        [&] { return ::pread(file.get(), buffer.data() + kept, buffer.size() - kept, offset); });
    if (count <= 0) {
      return count < 0 ? Verdict::unreadable : Verdict::lacks_needles;
    }
    const std::string_view text{buffer.data(), kept + static_cast<std::size_t>(count)};
    if (offset == 0 && (is_binary(text) || is_utf16(text))) {
      return is_utf16(text) ? Verdict::wanted : Verdict::binary;
    }
    for (std::size_t group = 0; group < options_.needles.size(); ++group) {
      const auto bit = std::uint64_t{1} << group;
      const auto is_held = [&](const std::string& word) { return holds_word(text, word); };
      found |=
          (found & bit) != 0 || std::ranges::any_of(options_.needles[group], is_held) ? bit : 0;
    }
    if (std::cmp_equal(std::popcount(found), options_.needles.size())) {
      return Verdict::wanted;
    }
    offset += count;
    kept = std::min(overlap, text.size());
    std::memmove(buffer.data(), text.data() + text.size() - kept, kept);
  }
  return Verdict::lacks_needles;
}

void FileSieve::deliver_until(std::size_t left, const KeepGoing& keep_going) {
  std::unique_lock lock{mutex_};
  while (!ended_ && !batches_.empty() && (batches_.size() > left || batches_.front().sifted)) {
    if (batches_.front().sifted) {
      const auto batch = std::move(batches_.front());
      batches_.pop_front();
      --taken_;
      lock.unlock();
      deliver(batch, keep_going);
    } else {
      if (taken_ < batches_.size()) {
        sift_next(lock, buffer_, keep_going);
      } else {
        sifted_.wait_for(lock, std::chrono::milliseconds{50});
      }
      lock.unlock();
    }
    ended_ = ended_ || !keep_going();
    lock.lock();
  }
}

void FileSieve::deliver(const Batch& batch, const KeepGoing& keep_going) {
  Outcome<Fd> directory = fault(EBADF);
  for (const auto& file : batch.files) {
    left_out_.binary += file.verdict == Verdict::binary ? 1 : 0;
    left_out_.unreadable += file.verdict == Verdict::unreadable ? 1 : 0;
    if (file.verdict == Verdict::wanted && !ended_) {
      if (!directory) {
        directory = root_.open(batch.directory, O_PATH | O_DIRECTORY);
      }
      send(open_to_search(directory, file.name), file.path, keep_going);
    }
  }
}

void FileSieve::send(const Fd& file, const std::string& path, const KeepGoing& keep_going) {
  buffer_.resize(sifted_bytes);
  for (off_t offset = 0; !ended_;) {
    const auto count = retry_interrupted(
        [&] { return ::pread(file.get(), buffer_.data(), buffer_.size(), offset); });
    if (count <= 0) {
      left_out_.unreadable += count < 0 ? 1 : 0;
      return;
    }
    const std::string_view bytes{buffer_.data(), static_cast<std::size_t>(count)};
    if (offset == 0 && is_binary(bytes)) {
      ++left_out_.binary;
      return;
    }
    ended_ = (offset == 0 && !visitor_.entry({.path = path})) || !visitor_.content(bytes) ||
             !keep_going();
    offset += count;
  }
}

}  // namespace hutch::file_server
