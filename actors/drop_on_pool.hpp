#pragma once

#include <memory>
#include <utility>

#include <hutch/providers/services.hpp>

namespace hutch {

/// A pointer that an actor may drop although its object's destructor blocks, as one that deletes
/// files does: the last copy hands the object to a pool thread.
template <class T>
std::shared_ptr<T> drop_on_pool(std::shared_ptr<Services> services, std::shared_ptr<T> owner) {
  auto* object = owner.get();
  return {object,
          [services = std::move(services), owner = std::move(owner)](T* /*object*/) mutable {
            services->pool().post([last = std::move(owner)] {});
          }};
}

}  // namespace hutch
