#pragma once

#include <cstdint>

#include <harness/bench.hpp>

namespace hutch::bench {

/// Of this process, or of another by its id.
Result<std::uint64_t> resident_bytes(const std::string& process = "self");
Result<std::uint64_t> peak_resident_bytes(const std::string& process = "self");
Result<std::uint64_t> thread_count(const std::string& process = "self");

/// The machine's `MemAvailable`, whose fall also counts what the kernel spends.
Result<std::uint64_t> available_bytes();

/// The processor time that this process and its living descendants use while it sleeps so long.
Seconds cpu_time_during(Seconds sleep);

}  // namespace hutch::bench
