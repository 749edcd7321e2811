#include <fmt/core.h>

#include <hutch/hutch.hpp>
#include <support/checks.hpp>

namespace hutch::test {
namespace {

using Catch::Contains;

/// A sandbox with a small screen, and real X programs.
struct WithScreen {
  static constexpr ScreenSize screen{320, 200};

  explicit WithScreen(LocalOptions options = {.computer = true, .screen = screen})
      : runtime{{.sandbox = [options](const SessionContext&) { return local_sandbox(options); }}} {}

  std::string shell(std::string text) const {
    return must(box.exec({.shell = std::move(text), .timeout = std::chrono::minutes{1}})).out;
  }

  /// Runs `script` in a terminal under the pointer.
  void open_terminal(const std::string& script) const {
    must(box.spawn({.argv = {"xterm", "-b", "0", "-bg", "#102030", "-e", "sh", "-c", script}}));
    REQUIRE(shell("xdotool search --sync --onlyvisible --class xterm") != "");
    must(computer.move({50, 50}));
  }

  void expect_file(const std::string& path, const std::string& content) const {
    const auto read = [&] { return box.files().read(path).value_or(""); };
    eventually([&] { return read().size() >= content.size(); });
    CHECK(read() == content);
  }

  /// The colour in the middle of a screenshot, by a decoder that is not Hutch's.
  std::string middle_pixel() const {
    const auto decoded = must(box.exec({.argv = {"python3", "-c", R"(
import struct, sys, zlib
png, chunks = sys.stdin.buffer.read()[8:], {}
while png:
    end = 8 + struct.unpack(">I", png[:4])[0]
    assert struct.pack(">I", zlib.crc32(png[4:end])) == png[end:end + 4]
    chunks[png[4:8]], png = png[8:end], png[end + 4:]
assert struct.unpack(">II5B", chunks[b"IHDR"]) == (320, 200, 8, 2, 0, 0, 0)
print(zlib.decompress(chunks[b"IDAT"])[100 * 961 + 1 + 160 * 3:][:3].hex(), end="")
)"},
                                        .input = must(computer.screenshot()).png}));
    return decoded.out + decoded.err;
  }

  Runtime runtime;
  Sandbox box = must(runtime.sandbox("screen"));
  Computer computer = box.computer();
};

TEST_CASE_METHOD(WithScreen, "a screen that nothing draws on does not keep a sandbox awake") {
  const auto idle = must(runtime.sandbox("idle", {.expiry = {.idle = std::chrono::seconds{1}}}));
  must(idle.computer().move({50, 50}));
  CHECK(eventually([&] { return must(idle.status()) == Status::stopped; }));
}

TEST_CASE("a sandbox has no screen unless it is asked for", "[computer]") {
  const WithScreen plain{{}};
  CHECK_FALSE(plain.box.capabilities().computer);
  CHECK(error_of(plain.computer.screenshot()).message == "Sandbox does not support computer");
  CHECK(plain.shell("echo ${DISPLAY-unset}") == "unset\n");
}

TEST_CASE_METHOD(WithScreen, "what is typed into a terminal runs, and shows", "[computer]") {
  CHECK(middle_pixel() == "000000");
  open_terminal("sh");
  CHECK(eventually([&] { return middle_pixel() == "102030"; }));
  const auto before = must(computer.screenshot());
  CHECK(before.size == screen);

  must(computer.type("never run"));
  must(computer.key("ctrl+u"));
  const std::string text = R"(--x $(id) `a` "Éé ñ Жж 中文 😀" <|>~)";
  must(computer.type("echo '" + text + "\t' > typedX"));
  must(computer.key("backspace"));
  must(computer.key("Enter"));
  expect_file("typed", text + "\t\n");
  CHECK(eventually([&] { return must(computer.screenshot()).png != before.png; }));
}

TEST_CASE_METHOD(WithScreen, "text may have more characters than there are keys", "[computer]") {
  open_terminal("cat > typed");
  std::string text;
  for (int index = 0; index < 150; ++index) {
    text += {'\xe4', static_cast<char>(0xb8 + index / 64), static_cast<char>(0x80 + index % 64)};
  }
  must(computer.type(text + "\r\nend\n"));
  expect_file("typed", text + "\nend\n");
}

TEST_CASE_METHOD(WithScreen, "a program gets clicks, drags and the wheel", "[computer]") {
  // The terminal reports each button and where it was, in cells of 6x13 pixels. Its answer to the
  // last request shows that it has begun to.
  open_terminal(R"(stty raw -echo; printf '\033[?1000h\033[?1006h\033[5n'; cat > mouse)");
  std::string expected = "\033[0n";
  expect_file("mouse", expected);
  must(computer.click({.at = Point{9, 20}, .count = 2}));
  must(computer.click({.button = MouseButton::right}));
  must(computer.drag({.from = {15, 33}, .to = {63, 72}, .button = MouseButton::middle}));
  must(computer.scroll({.at = Point{9, 20}, .direction = ScrollDirection::up, .amount = 1}));
  must(computer.scroll({.amount = 2}));
  for (const auto* event : {"0;2;2M", "0;2;2m", "0;2;2M", "0;2;2m", "2;2;2M", "2;2;2m", "1;3;3M",
                            "1;11;6m", "64;2;2M", "65;2;2M", "65;2;2M"}) {
    expected += fmt::format("\033[<{}", event);
  }
  expect_file("mouse", expected);
}

TEST_CASE_METHOD(WithScreen, "the X server starts on first use, and again when it is gone",
                 "[computer]") {
  const auto servers = [&] { return shell("pgrep -cx Xvfb"); };
  CHECK(servers() == "0\n");
  CHECK(must(computer.screen_size()) == screen);
  CHECK(servers() == "1\n");
  CHECK(must(box.processes()).empty());

  shell("pid=$(pgrep -x Xvfb); kill -9 $pid; while [ -e /proc/$pid ]; do sleep 0.01; done");
  must(computer.move({7, 8}));
  CHECK_THAT(shell("xdotool getmouselocation"), Contains("x:7 y:8 "));

  must(box.stop());
  CHECK(error_of(box.computer({.wake = false}).screenshot()).code == Errc::not_ready);
  CHECK(servers() == "0\n");
  CHECK(shell("xdotool getdisplaygeometry & xdotool getdisplaygeometry; wait") ==
        "320 200\n320 200\n");
  CHECK(servers() == "1\n");
}

TEST_CASE_METHOD(WithScreen, "bad input is refused with its reason", "[computer]") {
  const auto refusal = [&](Input input) {
    const auto error = error_of(computer.send(std::move(input)));
    CHECK(error.code == Errc::invalid_argument);
    return error.message;
  };
  CHECK_THAT(refusal(input::Move{{320, 0}}), Contains("x is from 0 to 319"));
  CHECK_THAT(refusal(input::Drag{.to = {0, -1}}), Contains("off the screen"));
  CHECK_THAT(refusal(input::Click{.count = 4}), Contains("from 1 to 3"));
  CHECK_THAT(refusal(input::Scroll{.amount = 0}), Contains("from 1 to 100"));
  CHECK_THAT(refusal(input::Type{"\xff"}), Contains("UTF-8"));
  CHECK_THAT(refusal(input::Type{"a\033"}), Contains("control character"));
  CHECK_THAT(refusal(input::Type{std::string(max_typed_bytes + 1, 'a')}), Contains("At most"));
  for (const auto* key : {"", "ctrl+", "--help", "a exec touch x"}) {
    CHECK_THAT(refusal(input::Key{key}), Contains("Name one key"));
  }
  CHECK_THAT(refusal(input::Key{"exec"}), Contains("unknown key"));
}

TEST_CASE_METHOD(WithScreen, "a frame buffer that a command has spoiled is an error",
                 "[computer]") {
  must(computer.screenshot());
  shell("mv /dev/shm/Xvfb_screen0 /dev/shm/real");
  for (const std::string spoil :
       {":", "mkfifo $f", "ln -s /dev/zero $f", "head -c 50 real > $f", "head -c 9999 real > $f",
        "truncate -s 1G $f", R"({ printf '\377\377\377\377'; tail -c +5 real; } > $f)"}) {
    INFO(spoil);
    shell("cd /dev/shm; f=Xvfb_screen0; rm -f $f; " + spoil);
    CHECK_THAT(error_of(computer.screenshot()).message, Contains("Cannot read the screen"));
  }
}

TEST_CASE_METHOD(WithScreen, "input to a server that hangs can be called off", "[computer]") {
  must(computer.screen_size());
  shell("kill -STOP $(pgrep -x Xvfb)");
  std::stop_source stop;
  auto moving = box.computer({.stop = stop.get_token()}).send_async(input::Move{});
  REQUIRE(eventually([&] { return shell("pgrep -cx xdotool") == "1\n"; }));
  stop.request_stop();
  CHECK(error_of(moving.get()).code == Errc::cancelled);
  CHECK(eventually([&] { return shell("pgrep -cx xdotool") == "0\n"; }));
}

TEST_CASE("without the X programs, the error names their packages", "[computer]") {
  const WithScreen bare{{.env = {{"PATH", "/nowhere"}}, .computer = true}};
  const auto error = error_of(bare.computer.screenshot());
  CHECK(error.code == Errc::feature_not_supported);
  CHECK_THAT(error.message, Contains("needs Xvfb") && Contains("apt-get install xvfb xdotool"));
}

}  // namespace
}  // namespace hutch::test
