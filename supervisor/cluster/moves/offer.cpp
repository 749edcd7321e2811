#include <hutch/supervisor/cluster/moves/offer.hpp>
#include <hutch/supervisor/store/session_record.hpp>

namespace hutch::cluster {

Record to_call(const Offer& offer) {
  Record call = new_call(verb::take_session);
  call.add("source", offer.source.id);
  call.add("address", offer.source.address);
  call.add("session", storage::encode_session(offer.record));
  call.add_map("overlay", offer.overlay.env);
  call.add_number("overlay_version", static_cast<std::int64_t>(offer.overlay.version));
  call.add_number("revision", offer.revision);
  call.add_number("incarnation", offer.incarnation);
  if (offer.files) {
    call.add("files", to_bytes(*offer.files));
  }
  return call;
}

Result<Offer> offer_in(const Record& call) {
  HUTCH_LET(record, storage::decode_session(call.text("session"), "Another node's session"));
  const auto version = static_cast<std::uint64_t>(call.number("overlay_version").value_or(0));
  Offer offer{.source = {.id = call.text("source"), .address = call.text("address")},
              .record = std::move(record),
              .overlay = {.env = call.map("overlay"), .version = version},
              .revision = call.number("revision").value_or(0),
              .incarnation = call.number("incarnation").value_or(0)};
  if (call.has("files")) {
    HUTCH_LET(label, to_record(call.text("files")));
    offer.files = std::move(label);
  }
  return offer;
}

}  // namespace hutch::cluster
