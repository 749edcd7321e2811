#pragma once

#include <hutch/supervisor/cluster/peers/tls/certificates.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

namespace hutch::test {

struct Certificates : TemporaryDirectory {
  Certificates() { must(cluster::make_certificates(path())); }
};

}  // namespace hutch::test
