#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <hutch/providers/commands.hpp>
#include <hutch/providers/parts/guest/packets.hpp>
#include <hutch/providers/parts/guest/pipes.hpp>
#include <hutch/providers/parts/guest/request.hpp>

namespace hutch::guest {

class GuestLink;
struct Subreaper;

/// The runtime's side of one command. Once it is sent, its state belongs to the reactor's thread,
/// to which the calls of `RunningCommand` are posted.
class Execution final : public RunningCommand, public std::enable_shared_from_this<Execution> {
 public:
  Execution(std::shared_ptr<GuestLink> link, const Launch& launch,
            std::shared_ptr<CommandEvents> events);

  /// Takes the runtime's ends of the request's pipes. It comes before the request is sent.
  Result<void> open(Request& request);

  void assign(std::shared_ptr<Subreaper> subreaper) { subreaper_ = std::move(subreaper); }

  void kill() override;
  void terminate() override;
  Result<void> signal(int number) override;
  void write(const Bytes& data, const Done<void>& done) override;
  void close_stdin() override;
  Result<void> resize(TerminalSize size) override;

  /// A message from its subreaper.
  void on_report(Received& report);

  /// Its subreaper and all descendants are gone, or with an errno, never began.
  void on_gone(int error);

  /// The guest is gone: stopped, or lost for the reason given.
  void on_link_ended(const std::optional<Error>& loss);

 private:
  template <class Action>
  void post(Action action);

  Result<void> read_output(OutputStream stream, Fd source);
  void on_started(Received& report);
  Result<void> adopt_terminal(Fd master);
  void apply_size() const;
  void on_exited(const Exited& exited);
  void on_output_ended();
  void begin_ending();
  void kill_now();
  Exit killed() const;
  void finish(Result<Exit> result);

  const std::shared_ptr<GuestLink> link_;
  const bool on_terminal_;
  bool owes_start_;
  std::shared_ptr<CommandEvents> events_;
  std::shared_ptr<Subreaper> subreaper_;
  std::string directory_;
  std::string user_;
  std::array<std::shared_ptr<OutputPipe>, 2> outputs_;
  std::shared_ptr<InputPipe> input_;
  Fd terminal_;
  std::optional<TerminalSize> size_;
  std::optional<Exit> exit_;
  /// Why the runtime gave the command up, if it did.
  std::optional<Error> failure_;
  Reactor::Timer grace_;
  /// Whether the subreaper has said that it has no descendants.
  bool alone_ = false;
  /// Whether the command ends only when its subreaper is gone.
  bool ending_ = false;
  bool kill_sent_ = false;
  std::atomic<bool> finished_ = false;
};

}  // namespace hutch::guest
