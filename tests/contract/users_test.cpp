#include "watching.hpp"

namespace hutch::test {
namespace {

using namespace std::string_literals;

const std::string stranger = "hutch-no-such-user";

TEST_CASE_METHOD(Contract, "no provider ignores a user that it cannot be") {
  const auto expected =
      box.capabilities().users ? Errc::invalid_argument : Errc::feature_not_supported;
  CHECK(error_of(box.exec({.shell = "1", .user = stranger})).code == expected);
  CHECK(error_of(box.files().as(stranger).write("/tmp/never", "")).code == expected);
}

TEST_CASE_METHOD(Contract, "an unknown user is refused on every kind of call", "[users][unix]") {
  const auto refused = [](const auto& result) {
    const auto error = error_of(result);
    UNSCOPED_INFO(error);
    return error.code == Errc::invalid_argument;
  };
  must(box.files().write("file", "old"));
  const auto file = must(box.files().stat("file")).path;
  CHECK_THAT(error_of(box.exec({.shell = "rm file", .user = stranger})).message,
             Catch::Contains(stranger));
  CHECK(refused(box.spawn({.shell = "rm file", .user = stranger})));
  CHECK(refused(box.spawn({.shell = "rm file", .terminal = TerminalSize{}, .user = stranger})));

  const auto files = box.files().as(stranger);
  CHECK(refused(files.read(file)));
  CHECK(refused(files.write(file, "new")));
  CHECK(refused(files.stat(file)));
  CHECK(refused(files.list(".")));
  CHECK(refused(files.make_directory("made")));
  CHECK(refused(files.move(file, "moved")));
  CHECK(refused(files.remove(file)));
  CHECK(refused(files.open_read(file)));
  CHECK(refused(files.open_write(file).and_then([](const Stream& to) { return to.finish(); })));
  CHECK(refused(files.watch(".")));
  CHECK(must(files.as("").read(file)) == "old");
}

TEST_CASE_METHOD(Contract, "a malformed user is refused before the sandbox starts", "[users]") {
  for (const auto& user : {"ro\0ot"s, "a\nb"s, ":0"s, "0:"s, "0:0:0"s, std::string(257, 'a')}) {
    CHECK(error_of(box.exec({.shell = "true", .user = user})).code == Errc::invalid_argument);
    CHECK(error_of(box.files().as(user).stat("/")).code == Errc::invalid_argument);
  }
  CHECK(must(box.status()) == Status::pending);
}

TEST_CASE_METHOD(Contract, "naming the sandbox's own user changes nothing", "[users][unix]") {
  auto own = output_of("id -u");
  own.pop_back();
  CHECK(must(box.exec({.shell = "id -u; pwd", .user = own})).out == output_of("id -u; pwd"));
  must(box.files().as(own).write("mine", "text"));
  CHECK(output_of("test -O mine && cat mine") == "text");
}

TEST_CASE_METHOD(Contract, "commands and terminals run as root", "[users][root][unix]") {
  const auto own = output_of("id -u");
  CHECK(must(box.exec({.shell = "id -u; cat", .input = "fed", .user = "root"})).out == "0\nfed");
  CHECK(output_of("id -u") == own);

  const auto shell = must(box.spawn({.argv = {"sh"}, .terminal = TerminalSize{}, .user = "root"}));
  CHECK(must(shell.info()).user == "root");
  must(shell.write("echo is-$(id -u)-here\n"));
  await_output(shell, "is-0-here");
  CHECK(must(shell.kill()));
  CHECK(must(shell.wait()).ending == Ending::killed);
}

TEST_CASE_METHOD(Contract, "a file written as root belongs to root", "[users][root][unix]") {
  const auto files = box.files().as("root");
  must(files.write_all({{.path = "/tmp/whole", .content = "secret", .mode = 0600}}));
  const auto upload = must(files.open_write("/tmp/new/streamed"));
  must(upload.write("text"));
  must(upload.finish());
  CHECK(output_of("stat -c %u /tmp/whole /tmp/new /tmp/new/streamed") == "0\n0\n0\n");
  CHECK(must(files.stat("/tmp/whole")).owner == "root");
  CHECK(must(files.read("/tmp/whole")) == "secret");
}

}  // namespace
}  // namespace hutch::test
