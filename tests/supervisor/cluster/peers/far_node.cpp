#include "far_node.hpp"

#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/text/strings.hpp>

using namespace hutch;
using namespace hutch::test;

TEST_CASE("the far node", "[.][far]") {
  std::array<char, 4096> setup{};
  REQUIRE(::read(STDIN_FILENO, setup.data(), setup.size() - 1) > 0);
  const auto lines = split_fields(setup.data(), "\n");
  Node node{"far", lines.at(0)};
  const auto address = node.listen(std::string{lines.at(1)}).address;
  REQUIRE(::write(STDIN_FILENO, address.data(), address.size()) > 0);
  CHECK(::read(STDIN_FILENO, setup.data(), 1) == 0);
}
