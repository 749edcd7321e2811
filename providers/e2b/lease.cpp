#include <hutch/providers/e2b/lease.hpp>
#include <hutch/providers/services.hpp>

namespace hutch::e2b_client {
namespace {

/// So that several renewals in a row may fail.
constexpr int renewals_per_lease = 5;

}  // namespace

std::shared_ptr<Lease> Lease::keep(Services& services, ControlPlane plane, std::string id,
                                   std::chrono::seconds length) {
  auto lease = std::make_shared<Lease>(services, std::move(plane), std::move(id), length);
  services.reactor().post([lease] { lease->schedule(); });
  return lease;
}

void Lease::schedule() {
  const auto interval = Duration{length_} / renewals_per_lease;
  timer_ = services_.reactor().after(interval, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->renew();
      self->schedule();
    }
  });
}

void Lease::renew() {
  plane_.renew(id_, length_, [weak = weak_from_this()](const Result<void>& renewed) {
    if (const auto self = weak.lock(); self && !renewed) {
      self->services_.log(LogLevel::warning,
                          "Cannot renew an E2B sandbox's lease: " + renewed.error().message);
    }
  });
}

}  // namespace hutch::e2b_client
