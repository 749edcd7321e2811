#include <hutch/embed/link.hpp>
#include <hutch/embed/tools/strand.hpp>

namespace hutch::tools {
namespace {

thread_local Strand* current_strand = nullptr;

}  // namespace

void Strand::start(std::shared_ptr<detail::RuntimeLink> link,
                   const std::function<Task<>()>& begin) {
  const auto strand = std::make_shared<Strand>();
  strand->link_ = std::move(link);
  strand->run({.job = [&] { strand->task_ = begin(); }});
}

Strand& Strand::current() {
  return *current_strand;
}

Later<bool> Strand::leave_answering_thread() {
  Later<bool> later;
  if (resumed_ == Resume::on_answering_thread) {
    submit({.job = [set = later.setter()] { set(true); }});
  } else {
    later.setter()(true);
  }
  return later;
}

void Strand::submit(Resumption step) {
  std::unique_lock lock{mutex_};
  if (std::exchange(busy_, true)) {
    queued_.push_back(std::move(step));
    return;
  }
  lock.unlock();
  dispatch(std::move(step));
}

void Strand::dispatch(Resumption step) {
  if (step.where == Resume::on_answering_thread) {
    run(step);
  } else {
    link_->post([self = shared_from_this(), step = std::move(step)] { self->run(step); });
  }
}

void Strand::run(const Resumption& step) {
  // Strands can nest, because the step that answers one call may begin another.
  auto* const outer = std::exchange(current_strand, this);
  resumed_ = step.where;
  step.job();
  current_strand = outer;

  std::unique_lock lock{mutex_};
  busy_ = !queued_.empty();
  if (busy_) {
    auto next = std::move(queued_.front());
    queued_.pop_front();
    lock.unlock();
    dispatch(std::move(next));
  }
}

}  // namespace hutch::tools
