#include <hutch/providers/docker/wire/bridge.hpp>

namespace hutch::docker {

void Bridges::open(std::uint64_t id, std::shared_ptr<Channel> socket) {
  const auto bridge = std::make_shared<Bridge>(Bridge{.id = id, .socket = std::move(socket)});
  bridges_[id] = bridge;
  read(bridge);
}

void Bridges::receive(const Frame& frame) {
  const auto found = bridges_.find(frame.id);
  if (found == bridges_.end()) {
    return;
  }
  const auto bridge = found->second;
  if (frame.kind == Kind::bridge_abort) {
    // What the peer sent before is still written, and its end then closes the bridge.
    bridge->read_all = true;
    if (bridge->unwritten.empty()) {
      close(*bridge);
    }
  } else if (frame.kind == Kind::bridge_taken) {
    bridge->untaken -= bridge->untaken > 0 ? 1 : 0;
    read(bridge);
  } else if (bridge->unwritten.size() > window) {
    abort(*bridge);
  } else {
    bridge->unwritten.push_back(frame.data);
    if (bridge->unwritten.size() == 1) {
      write(bridge);
    }
  }
}

void Bridges::read(const std::shared_ptr<Bridge>& bridge) {
  if (bridge->reading || bridge->read_all || bridge->untaken >= window) {
    return;
  }
  bridge->reading = true;
  bridge->socket->read([this, weak = std::weak_ptr{bridge}](const Result<Bytes>& bytes) {
    const auto alive = weak.lock();
    if (!alive || !alive->socket) {
      return;
    }
    alive->reading = false;
    if (alive->read_all) {
      return;
    }
    alive->read_all = !bytes || bytes->empty();
    if (!alive->read_all) {
      ++alive->untaken;
      send_({.kind = Kind::bridge_data, .id = alive->id, .data = *bytes});
      return read(alive);
    }
    send_({.kind = Kind::bridge_end, .id = alive->id});
    if (alive->written_all) {
      abort(*alive);
    }
  });
}

void Bridges::write(const std::shared_ptr<Bridge>& bridge) {
  const auto data = bridge->unwritten.front();
  const auto written = [this, weak = std::weak_ptr{bridge},
                        end = data.empty()](const Result<void>& result) {
    const auto alive = weak.lock();
    if (!alive || !alive->socket) {
      return;
    }
    alive->unwritten.pop_front();
    // A socket that refuses writes may still have data to be read.
    alive->written_all = end || !result;
    if (alive->written_all) {
      alive->unwritten.clear();
      return alive->read_all ? abort(*alive) : void();
    }
    send_({.kind = Kind::bridge_taken, .id = alive->id});
    if (!alive->unwritten.empty()) {
      write(alive);
    }
  };
  data.empty() ? bridge->socket->finish(written) : bridge->socket->write(data, written);
}

void Bridges::abort(Bridge& bridge) {
  send_({.kind = Kind::bridge_abort, .id = bridge.id});
  close(bridge);
}

void Bridges::close(Bridge& bridge) {
  std::exchange(bridge.socket, nullptr)->close();
  bridges_.erase(bridge.id);
}

void Bridges::close_all() {
  while (!bridges_.empty()) {
    const auto bridge = bridges_.begin()->second;
    close(*bridge);
  }
}

}  // namespace hutch::docker
