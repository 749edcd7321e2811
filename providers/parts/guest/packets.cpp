#include <sys/socket.h>

#include <array>
#include <cstring>

#include <hutch/providers/parts/guest/packets.hpp>

namespace hutch::guest {
namespace {

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(max_attachments * sizeof(int))> bytes{};
};

void take_control(cmsghdr& control, Received& received) {
  if (control.cmsg_level == SOL_SOCKET && control.cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at) < control.cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(&control) + at, sizeof fd);
      received.attached.emplace_back(fd);
    }
  }
}

}  // namespace

int send_packet(int socket, std::string_view packet, std::span<const int> attached) {
  if (attached.size() > max_attachments) {
    return EINVAL;
  }
  iovec data{.iov_base = const_cast<char*>(packet.data()), .iov_len = packet.size()};
  ControlBuffer buffer;
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  if (!attached.empty()) {
    header.msg_control = buffer.bytes.data();
    header.msg_controllen = CMSG_SPACE(attached.size_bytes());
    auto* control = reinterpret_cast<cmsghdr*>(buffer.bytes.data());
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(attached.size_bytes());
    std::memcpy(CMSG_DATA(control), attached.data(), attached.size_bytes());
  }
  return retry_interrupted([&] { return ::sendmsg(socket, &header, MSG_NOSIGNAL); }) < 0 ? errno
                                                                                         : 0;
}

Received receive_packet(int socket, std::span<char> buffer) {
  iovec data{.iov_base = buffer.data(), .iov_len = buffer.size()};
  ControlBuffer controls;
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  header.msg_control = controls.bytes.data();
  header.msg_controllen = controls.bytes.size();
  ssize_t size = 0;
  // A peer that exits with packets unread causes one ECONNRESET, ahead of its own last packets.
  do {
    size = ::recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
  } while (size < 0 && (errno == EINTR || errno == ECONNRESET));
  if (size < 0) {
    return {.state = errno == EAGAIN ? Received::State::nothing : Received::State::ended};
  }

  Received received;
  for (auto* control = CMSG_FIRSTHDR(&header); control != nullptr;
       control = CMSG_NXTHDR(&header, control)) {
    take_control(*control, received);
  }
  const auto parsed = parse({buffer.data(), static_cast<std::size_t>(size)});
  if (parsed && (header.msg_flags & MSG_TRUNC) == 0) {
    received.state = Received::State::message;
    received.message = parsed->message;
    received.text = parsed->text;
  }
  return received;
}

}  // namespace hutch::guest
