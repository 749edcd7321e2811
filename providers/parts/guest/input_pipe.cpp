#include <sys/epoll.h>
#include <termios.h>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/guest/input_pipe.hpp>

namespace hutch::guest {
namespace {

Failure closed_failure() {
  return fail(Errc::invalid_argument, "The command has ended or closed its stdin");
}

}  // namespace

void InputPipe::open(Fd sink) {
  if (!closed_) {
    sink_ = std::move(sink);
    pump();
  }
}

void InputPipe::write(Bytes data, Done<void> done) {
  if (closed_ || done_) {
    done(closed_failure());
    return;
  }
  // Only an end of file can still be unwritten here.
  unwritten_ = unwritten_.empty() ? std::move(data)
                                  : Bytes{std::string{unwritten_.view()}.append(data.view())};
  done_ = std::move(done);
  pump();
}

void InputPipe::end() {
  ending_ = true;
  pump();
}

void InputPipe::close() {
  closed_ = true;
  watch_.reset();
  sink_.reset();
  unwritten_ = {};
  complete(closed_failure());
}

void InputPipe::pump() {
  if (!sink_) {
    return;
  }
  while (!unwritten_.empty()) {
    const auto size = ::write(sink_.get(), unwritten_.view().data(), unwritten_.size());
    if (size <= 0) {
      size == 0 || errno == EAGAIN ? await_room() : close();
      return;
    }
    const char last = unwritten_.view()[size - 1];
    mid_line_ = last != '\n' && last != '\r' && last != CEOF;
    unwritten_ = unwritten_.slice(size);
  }
  unwritten_ = {};
  watch_.reset();
  complete({});
  if (std::exchange(ending_, false)) {
    terminal_ ? send_end_of_file() : close();
  }
}

void InputPipe::await_room() {
  if (watch_) {
    return;
  }
  auto watch = reactor_.watch(sink_.get(), EPOLLOUT, [weak = weak_from_this()](auto events) {
    if (const auto self = weak.lock()) {
      (events & EPOLLHUP) != 0 ? self->close() : self->pump();
    }
  });
  if (watch) {
    watch_ = std::move(*watch);
  } else {
    complete(Failure{watch.error()});
    close();
  }
}

void InputPipe::send_end_of_file() {
  termios modes{};
  const bool known = ::tcgetattr(sink_.get(), &modes) == 0;
  // In the middle of a line, the first one only hands that line over.
  const std::size_t count = known && (modes.c_lflag & ICANON) != 0 && mid_line_ ? 2 : 1;
  unwritten_ = Bytes{std::string(count, static_cast<char>(known ? modes.c_cc[VEOF] : CEOF))};
  pump();
}

void InputPipe::complete(Result<void> result) {
  if (const auto done = std::exchange(done_, nullptr)) {
    done(std::move(result));
  }
}

}  // namespace hutch::guest
