#include <fcntl.h>

#include <deque>
#include <limits>

#include <hutch/storage/archive/checkpoint_archive.hpp>
#include <hutch/storage/checkpoint_store.hpp>
#include <hutch/supervisor/cluster/moves/archives.hpp>

namespace hutch::cluster {
namespace {

constexpr std::int64_t chunk_bytes = std::int64_t{256} << 10;

/// How many chunks are asked for ahead, so that the network is busy while the disk is.
constexpr std::size_t window_chunks = 4;

/// An archive that is not read for this long is closed.
constexpr Duration max_idle_time = std::chrono::minutes{10};

/// The services own this pool, so that its jobs end after the node's actor and before the services.
struct ServingPool {
  // The jobs use the store, and what is made first is destroyed last.
  explicit ServingPool(Services& services) { services.checkpoints(); }

  WorkerPool pool{"hutch-archives"};
};

class Download {
 public:
  Download(const BlockingNodeClient& client, const Peer& peer, const Record& label)
      : client_(client),
        peer_(peer),
        id_(label.text("archive")),
        size_(label.number("size").value_or(0)) {}
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download() { client_.call(peer_, about_archive(verb::close_archive)); }

  Result<std::string_view> next() {
    for (; asked_ < size_ && ahead_.size() < window_chunks; asked_ += chunk_bytes) {
      Record call = about_archive(verb::read_archive);
      call.add_number("offset", asked_);
      ahead_.push_back(client_.call(peer_, std::move(call)));
    }
    if (ahead_.empty()) {
      return std::string_view{};
    }
    auto awaited = std::move(ahead_.front());
    ahead_.pop_front();
    HUTCH_LET(chunk, awaited.get());
    chunk_ = std::move(chunk);
    return chunk_;
  }

 private:
  Record about_archive(std::string_view verb) const {
    Record call = new_call(verb);
    call.add("archive", id_);
    return call;
  }

  const BlockingNodeClient& client_;
  const Peer& peer_;
  const std::string id_;
  const std::int64_t size_;
  std::int64_t asked_ = 0;
  std::deque<BlockingNodeClient::Expected<std::string>> ahead_;
  std::string chunk_;
};

}  // namespace

/// An archive in a file that has no name, and so goes with its descriptor.
struct OutgoingArchives::Packed {
  Fd file{};
  off_t size = 0;

  Result<void> write(StateDirectory& state, const Write& fill, const std::stop_token& stop) {
    HUTCH_LET(scratch, state.scratch());
    const auto path = scratch->path() / "archive";
    file.reset(::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) {
      return storage::path_failure("write", path);
    }
    HUTCH_TRY(fill(file.get(), stop));
    size = ::lseek(file.get(), 0, SEEK_END);
    return {};
  }

  Result<std::string> read(off_t offset) const {
    std::string chunk(chunk_bytes, '\0');
    const auto got =
        retry_interrupted([&] { return ::pread(file.get(), chunk.data(), chunk.size(), offset); });
    if (got < 0) {
      return system_failure(errno, "Cannot read the packed files");
    }
    chunk.resize(static_cast<std::size_t>(got));
    return chunk;
  }
};

OutgoingArchives::OutgoingArchives(NodeContext& context)
    : context_(context), pool_(context.services.shared<ServingPool>().pool) {}

void OutgoingArchives::pack(const std::string& peer, Source source, Done<Record> done) {
  const auto fill = [source = std::move(source)](int file,
                                                 const std::stop_token& stop) -> Result<void> {
    HUTCH_LET(held, source());
    return storage::write_checkpoint(*held, file, {.activity = "Packing", .stop = stop});
  };
  offer(peer, fill, std::move(done));
}

void OutgoingArchives::offer(const std::string& peer, Write fill, Done<Record> done) {
  if (packing_ + archives_.size() >= max_archives) {
    return done(fail(Errc::resource_exhausted, "The node {} is sending {} trees already; try again",
                     context_.id, max_archives));
  }
  ++packing_;
  using PackedPtr = std::shared_ptr<Packed>;
  const auto write = [&state = context_.services.state(), fill = std::move(fill),
                      stop = ending_.get_token()]() -> Result<PackedPtr> {
    auto packed = std::make_shared<Packed>();
    HUTCH_TRY(packed->write(state, fill, stop));
    return packed;
  };
  const auto written = [this, peer, done = std::move(done)](const Result<PackedPtr>& packed) {
    --packing_;
    if (!packed) {
      return done(Failure{packed.error()});
    }
    const std::string id = make_uid();
    keep(id, archives_[id] = {.peer = peer, .packed = *packed});
    Record label;
    label.add("archive", id);
    label.add_number("size", (*packed)->size);
    done(std::move(label));
  };
  run_on<PackedPtr>(pool_, write, context_.inbox.expect<PackedPtr>(written));
}

void OutgoingArchives::read(const Record& call, Done<std::string> done) {
  const auto found = archives_.find(call.text("archive"));
  if (found == archives_.end()) {
    return done(fail(Errc::node_unavailable,
                     "The node {} has given up sending the files; try again", context_.id));
  }
  keep(found->first, found->second);
  run_on<std::string>(
      pool_,
      [packed = found->second.packed, offset = call.number("offset").value_or(0)] {
        return packed->read(offset);
      },
      context_.inbox.expect(std::move(done)));
}

void OutgoingArchives::close(const Record& label) {
  discard(label.text("archive"));
}

void OutgoingArchives::close_all_for(const std::string& peer) {
  std::vector<std::string> ids;
  for (const auto& [id, archive] : archives_) {
    if (archive.peer == peer) {
      ids.push_back(id);
    }
  }
  for (const std::string& id : ids) {
    discard(id);
  }
}

void OutgoingArchives::keep(const std::string& id, StoredArchive& archive) {
  archive.abandoned = context_.inbox.after(max_idle_time, [this, id] { discard(id); });
}

// Closing a large file that has no name blocks.
void OutgoingArchives::discard(const std::string& id) {
  if (auto archive = archives_.extract(id)) {
    pool_.post([last = std::move(archive.mapped().packed)] {});
  }
}

storage::ByteSource download(const BlockingNodeClient& client, const Peer& peer,
                             const Record& label) {
  return [chunks = std::make_shared<Download>(client, peer, label)] { return chunks->next(); };
}

Result<Unpacked> fetch_archive(const BlockingNodeClient& client, const Peer& peer,
                               const Record& label, StateDirectory& state) {
  const auto bytes = download(client, peer, label);
  HUTCH_LET(scratch, state.scratch());
  storage::CheckpointReader reader{bytes, std::numeric_limits<std::uint64_t>::max()};
  HUTCH_LET(info, reader.read_info());
  HUTCH_LET(losses, reader.extract_to(scratch->path()));
  if (losses.any()) {
    HUTCH_LET(ids, host_ids());
    return fail(
        Errc::isolation_unavailable,
        "The files belong to several users, and the node that is to get them cannot keep that: {}",
        storage::why_owners_are_lost(*ids));
  }
  return Unpacked{.info = std::move(info), .tree = std::move(scratch)};
}

}  // namespace hutch::cluster
