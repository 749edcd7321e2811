#include <hutch/supervisor/cluster/moves/drain.hpp>

namespace hutch::cluster {
namespace {

constexpr std::size_t max_leaving = 4;
constexpr std::size_t max_callers = 64;
constexpr std::size_t max_reasons_told = 5;
constexpr Duration poll_time = std::chrono::milliseconds{20};

bool takes_sessions(const NodeEntry& node, const std::string& self) {
  return node.alive && !node.draining && node.record.id != self;
}

Failure no_target() {
  return fail(Errc::node_unavailable,
              "No other node is alive and takes sessions; add one, or restart one that is drained");
}

}  // namespace

void Drain::run(Done<std::size_t> moved) {
  if (run_.callers.size() >= max_callers) {
    return moved(
        fail(Errc::resource_exhausted, "{} callers wait for the drain already", max_callers));
  }
  run_.callers.push_back(std::move(moved));
  if (run_.callers.size() == 1) {
    context_.directory.read_nodes(context_.inbox.expect<NodeTable>([this](Result<NodeTable> nodes) {
      nodes ? mark(*nodes) : finish(Failure{std::move(nodes.error())});
    }));
  }
}

// The last node that takes sessions is not marked, as that would only close the cluster.
void Drain::mark(const NodeTable& nodes) {
  for (const NodeEntry& node : *nodes) {
    if (takes_sessions(node, context_.id)) {
      run_.loads[node.record.id] = node.record.load.sessions;
    }
  }
  if (run_.loads.empty()) {
    return finish(no_target());
  }
  run_.patience = deadline_after(context_.takeover_time);
  context_.directory.set_draining(context_.id, true,
                                  context_.inbox.expect<void>([this](Result<void> marked) {
                                    marked ? await_mark() : finish(Failure{marked.error()});
                                  }));
}

// The node refuses new sessions once its own table shows the mark. By then the table also has
// every target that `mark` saw.
void Drain::await_mark() {
  if (own_entry(context_).draining) {
    return read_page();
  }
  if (Deadline::clock::now() > run_.patience) {
    return finish(fail(Errc::node_unavailable, "etcd does not tell this node of changes"));
  }
  run_.poll = context_.inbox.after(poll_time, [this] { await_mark(); });
}

void Drain::read_page() {
  const auto read = [this](Result<SessionPage> page) {
    if (!page) {
      return finish(Failure{caused_by(page.error().code,
                                      fmt::format("The drain stopped after moving {}", run_.moved),
                                      page.error())});
    }
    for (const SessionEntry& entry : page->sessions) {
      if (!run_.passed_over.contains(entry.record.uid)) {
        run_.found_any = true;
        run_.waiting.push_back({.session = entry.record.id, .uid = entry.record.uid});
      }
    }
    run_.next_page = std::move(page->next);
    advance();
  };
  context_.directory.list({.node = context_.id, .after = run_.next_page},
                          context_.inbox.expect<SessionPage>(read));
}

// The sessions are listed again until none is new, since a sandbox that waits its turn can fork.
void Drain::advance() {
  while (!run_.waiting.empty() && run_.leaving < max_leaving) {
    const Leaver leaver = std::move(run_.waiting.front());
    run_.waiting.pop_front();
    const auto target = choose_target(leaver);
    if (!target) {
      keep(leaver, target.error());
      continue;
    }
    ++run_.leaving;
    ++run_.loads[target->id];
    const auto done = [this, leaver, target = *target](Departure::Outcome outcome) {
      on_departure(leaver, target, std::move(outcome));
    };
    std::make_shared<Departure>(Departure::Plan{.context = context_,
                                                .ownership = ownership_,
                                                .parcels = parcels_,

                                                .target = *target,
                                                .session = leaver.session,
                                                .uid = leaver.uid,
                                                .done = done})
        ->start();
  }
  if (run_.leaving > 0) {
    return;
  }
  if (!run_.next_page.empty() || std::exchange(run_.found_any, false)) {
    return read_page();
  }
  finish(verdict());
}

Result<Peer> Drain::choose_target(const Leaver& leaver) {
  Result<Peer> chosen = leaver.obstacle       ? Failure{*leaver.obstacle}
                        : run_.silent.empty() ? no_target()
                                              : Failure{run_.silent.begin()->second};
  const auto nodes = context_.directory.nodes();
  for (const NodeEntry& node : *nodes) {
    const std::string& id = node.record.id;
    if (!takes_sessions(node, context_.id) || run_.silent.contains(id) ||
        leaver.tried.contains(id)) {
      continue;
    }
    const auto load = run_.loads.try_emplace(id, node.record.load.sessions).first->second;
    if (!chosen || load < run_.loads[chosen->id]) {
      chosen = peer_of(node);
    }
  }
  return chosen;
}

void Drain::on_departure(Leaver leaver, const Peer& target, Departure::Outcome outcome) {
  --run_.leaving;
  if (outcome.moved) {
    ++run_.moved;
    return advance();
  }
  --run_.loads[target.id];
  if (!outcome.obstacle) {
    run_.passed_over.insert(leaver.uid);
  } else if (!outcome.is_targets_fault) {
    keep(leaver, *outcome.obstacle);
  } else {
    leaver.obstacle =
        caused_by(outcome.obstacle->code,
                  fmt::format("The node at {} did not take it", target.address), *outcome.obstacle);
    if (outcome.obstacle->code == Errc::node_unavailable) {
      run_.silent.emplace(target.id, *leaver.obstacle);
    }
    leaver.tried.insert(target.id);
    run_.waiting.push_front(std::move(leaver));
  }
  advance();
}

void Drain::keep(const Leaver& leaver, const Error& reason) {
  context_.services.log(LogLevel::warning, "Not moved: " + reason.message, leaver.session);
  run_.passed_over.insert(leaver.uid);
  if (++run_.stayed <= max_reasons_told) {
    run_.reasons.push_back(caused_by(reason.code, fmt::format("'{}'", leaver.session), reason));
  }
}

Result<std::size_t> Drain::verdict() const {
  if (run_.stayed == 0) {
    return run_.moved;
  }
  std::string told;
  for (const Error& reason : run_.reasons) {
    told += "\n  " + reason.message;
  }
  return fail(run_.reasons.front().code,
              "{} of {} sessions could not be moved, and stay on the node with their files:{}{}",
              run_.stayed, run_.stayed + run_.moved, told,
              run_.stayed > max_reasons_told ? "\n  The node's log has the rest" : "");
}

void Drain::finish(const Result<std::size_t>& result) {
  const auto callers = std::exchange(run_, {}).callers;
  for (const auto& caller : callers) {
    caller(result);
  }
}

}  // namespace hutch::cluster
