#include <chrono>
#include <map>
#include <optional>
#include <variant>

#include <boost/pfr/core.hpp>
#include <caf/actor_control_block.hpp>
#include <caf/sec.hpp>

#include <hutch/messages/protocol/wire.hpp>

namespace hutch::detail {
namespace {

/// Walks a value's fields, writing them to a `caf::serializer` or reading them from a
/// `caf::deserializer`. Structs are taken apart by Boost.PFR, so no field can be forgotten.
template <class Archive>
class Walk {
 public:
  explicit Walk(Archive& archive) : archive_(archive) {}

  caf::error take_error() { return std::move(error_); }

  template <class T>
  void operator()(T& value) {
    if constexpr (std::is_aggregate_v<T>) {
      boost::pfr::for_each_field(value, [this](auto& field) { (*this)(field); });
    } else if (!error_) {
      error_ = archive_(value);
    }
  }

  void operator()(Bytes& bytes) {
    std::string text{bytes.view()};
    (*this)(text);
    if constexpr (reading) {
      bytes = Bytes{std::move(text)};
    }
  }

  // An actor means something only to the actor system whose archive this is, if any.
  void operator()(SandboxActor& actor) {
    if (archive_.context() != nullptr && !error_) {
      error_ = archive_(actor);
    }
  }

  template <class Rep, class Period>
  void operator()(std::chrono::duration<Rep, Period>& duration) {
    auto ticks = duration.count();
    (*this)(ticks);
    assign(duration, std::chrono::duration<Rep, Period>{ticks});
  }

  void operator()(Time& time) {
    auto since_epoch = time.time_since_epoch();
    (*this)(since_epoch);
    assign(time, Time{since_epoch});
  }

  template <class T>
  void operator()(std::optional<T>& optional) {
    bool present = optional.has_value();
    (*this)(present);
    assign(optional, present ? std::optional<T>{T{}} : std::nullopt);
    if (optional) {
      (*this)(*optional);
    }
  }

  template <class... Types>
  void operator()(std::variant<Types...>& variant) {
    auto index = static_cast<std::uint8_t>(variant.index());
    (*this)(index);
    const std::array<std::variant<Types...>, sizeof...(Types)> blanks{Types{}...};
    if (index >= blanks.size()) {
      error_ = caf::sec::invalid_argument;
      return;
    }
    assign(variant, blanks[index]);
    std::visit(*this, variant);
  }

  // A length that was read is not trusted: the vector grows only as its items arrive.
  template <class T>
  void operator()(std::vector<T>& items) {
    std::uint64_t count = items.size();
    (*this)(count);
    assign(items, {});
    for (std::uint64_t index = 0; index < count && !error_; ++index) {
      (*this)(reading ? items.emplace_back() : items[index]);
    }
  }

 private:
  static constexpr bool reading = std::is_same_v<Archive, caf::deserializer>;

  template <class T>
  static void assign([[maybe_unused]] T& target, [[maybe_unused]] std::type_identity_t<T> value) {
    if constexpr (reading) {
      target = std::move(value);
    }
  }

  Archive& archive_;
  caf::error error_;
};

template <class Archive, class T>
caf::error walk(Archive& archive, void* value) {
  Walk<Archive> fields{archive};
  fields(*static_cast<T*>(value));
  return fields.take_error();
}

template <class Archive, class... Types>
constexpr auto walkers(TypeList<Types...> /*list*/) {
  return std::array{&walk<Archive, Types>...};
}

}  // namespace

caf::error save(int position, caf::serializer& sink, const void* value) {
  static constexpr auto table = walkers<caf::serializer>(WireTypes{});
  return table.at(position)(sink, const_cast<void*>(value));
}

caf::error load(int position, caf::deserializer& source, void* value) {
  static constexpr auto table = walkers<caf::deserializer>(WireTypes{});
  return table.at(position)(source, value);
}

}  // namespace hutch::detail
