#include <nlohmann/json.hpp>

#include <support/images.hpp>

#include "script.hpp"

using namespace hutch::test;
using Catch::Contains;

TEST_CASE("a template is imported from stdin, set up, used, listed and removed") {
  const auto run = sh(image_tools + R"(set -e; busybox_root root; mkdir share; echo shared > share/f
      tar -C root -cz . | hutch template import 'my box' - --mount share:/share:ro --env A=1 \
        --setup 'echo noise' --setup 'cp /share/f /etc/made' --cwd /work --user app >&2
      hutch run --template 'my box' -- sh -c 'echo $A $PWD $(id -un) $(cat /etc/made)'
      hutch template ls | cut -c1-6
      hutch template rm 'my box'
      hutch template ls --json)");
  INFO(run.err);
  CHECK(run.out == "1 /work app shared\nNAME  \nmy box\n[]\n");
  CHECK_THAT(run.err, Contains("noise\nImported my box"));
}

TEST_CASE("a name is replaced only when asked, and the list shows its version") {
  const auto run = sh(R"sh(mkdir root; echo one > root/file
      version() { hutch template ls --all | awk 'NR > 1 { print $NF }'; }
      hutch template import t root >&2; first=$(version)
      echo two > root/file
      hutch template import t root || [ "$(version)" != "$first" ] || echo refused
      hutch template import t root --replace >&2 && [ "$(version)" != "$first" ] && echo replaced
      hutch template prune && hutch template rm t --force && hutch template ls --all --json)sh");
  CHECK(run.out == "refused\nreplaced\n[]\n");
  CHECK_THAT(run.err, Contains("--replace"));
}

TEST_CASE("a template is imported from a stdin that is a socket, as Node.js gives its children") {
  const auto run = sh(R"(mkdir root; echo content > root/file; tar -C root -cf root.tar .
python3 -c '
import socket, subprocess
ours, theirs = socket.socketpair()
ours.sendall(open("root.tar", "rb").read())
ours.close()
subprocess.run(["hutch", "template", "import", "t", "-"], stdin=theirs)')");
  CHECK_THAT(run.out, Contains("Imported t"));
}

TEST_CASE("template import prints the template or its error as JSON") {
  const auto import = [](const std::string& options) {
    return nlohmann::json::parse(
        sh("mkdir root; seq 9999 > root/file; hutch template import t root --json " + options).out);
  };
  CHECK(import("")["working_directory"] == "/root");
  CHECK(import("")["layers"].is_number());
  CHECK(import("")["has_owners"] == import("")["notice"].is_null());
  CHECK(import("--max-size 1K")["error"]["code"] == "resource_exhausted");
  CHECK(import("--allow localhost")["error"]["code"] == "invalid_argument");
}

TEST_CASE("template import says what it lost, on stderr and in its JSON") {
  const auto run =
      sh(R"(mkdir root; : > root/file; tar --owner=:70000 --group=:0 -C root -cf root.tar file
                         hutch template import t root.tar --json)");
  const std::string notice = nlohmann::json::parse(run.out)["notice"];
  CHECK_THAT(notice, Contains("1 file lost its owner"));
  CHECK_THAT(run.err, Contains(notice));
}

TEST_CASE("the help's example of a set-up command works") {
  const auto run = sh(image_tools + R"sh(busybox_root rootfs
      eval "$(hutch template import --help | grep 'hutch .* --setup')")sh");
  CHECK_THAT(run.out, Contains("Imported tools"));
}

TEST_CASE("a missing template's error says how to add one") {
  const auto run = sh("hutch run --template absent -- true");
  CHECK(run.status == 125);
  CHECK_THAT(run.err, Contains("hutch template import"));
}
