#include <future>

#include <hutch/embed/templates/templates.hpp>
#include <hutch/hutch.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>
#include <support/images.hpp>
#include <support/owners.hpp>

namespace hutch::test {
namespace {

using Catch::Contains;

std::string output_of(const Sandbox& box, std::string shell) {
  const auto run = must(box.exec({.shell = std::move(shell)}));
  INFO(run.err);
  REQUIRE(run.ok());
  return run.out;
}

struct WithTemplates {
  TemporaryDirectory base;
  Templates templates{base / "templates"};
  Runtime runtime{{.sandbox =
                       [this](const SessionContext& session) {
                         return local_sandbox({.template_name = session.template_name,
                                               .template_directory = base / "templates"});
                       },
                   .state_directory = base / "state"}};

  WithTemplates() {
    shell("busybox_root root; mkdir -p root/data/old; echo kept > root/data/old/file");
  }

  void shell(const std::string& script) const { host_shell(base.path(), image_tools + script); }

  void import(const TemplateOptions& options = {}, const char* source = "root") const {
    must(templates.import_from(base / source, "box", options));
  }

  Sandbox open(const std::string& session, const std::string& checkpoint = {}) const {
    return must(runtime.sandbox(session, {.template_name = "box", .checkpoint = checkpoint}));
  }
};

TEST_CASE_METHOD(WithTemplates, "each call on templates has a twin that does not block") {
  std::promise<void> go_on;
  const auto hold_up = [allowed = go_on.get_future().share()](const Progress&) { allowed.wait(); };
  auto importing = Templates{base / "templates"}.import_from_async(base / "root", "box",
                                                                   {.on_progress = hold_up});
  CHECK_FALSE(importing.ready());
  go_on.set_value();
  CHECK(must(importing.get()).name == "box");
  CHECK(must(templates.list_async().get()).size() == 1);

  const auto removed = std::make_shared<std::promise<Result<void>>>();
  templates.info_async("box").then([this, removed](const Result<TemplateInfo>& info) {
    removed->set_value(templates.remove_async(info.value_or(TemplateInfo{}).name).get());
  });
  must(removed->get_future().get());
  CHECK(error_of(templates.info_async("box").get()).code == Errc::not_found);
}

TEST_CASE_METHOD(WithTemplates, "sandboxes share a template, and each has its own changes") {
  import();
  const Sandbox first = open("first");
  CHECK(output_of(first, "id -u; pwd; ls /usr 2> /dev/null | wc -l") == "0\n/root\n0\n");
  output_of(first, "echo extra:x:5:5::/:/bin/sh >> /etc/passwd; rm /data/old/file; : > /bin/yes");
  must(first.stop());
  CHECK(must(first.files().read("/etc/passwd")).ends_with("extra:x:5:5::/:/bin/sh\n"));
  CHECK(output_of(open("second"), "wc -l < /etc/passwd; cat /data/old/file") == "2\nkept\n");
  CHECK(must(open("third").snapshot()).checkpoint->size < 1 << 17);
}

TEST_CASE_METHOD(WithTemplates,
                 "forks, restores and exports keep what was deleted from a template") {
  import();
  const Sandbox box = open("source");
  output_of(box, "rm /bin/yes /bin/tac; rm -r /data; mkdir /data; echo new > /data/new");
  must(box.snapshot("saved"));
  must(runtime.checkpoints().export_to("saved", base / "archive"));
  must(runtime.checkpoints().import_from(base / "archive", "imported"));
  const Sandbox restored = open("restored");
  output_of(restored, "touch /data/stray");
  must(restored.restore("saved"));
  for (const Sandbox& copy : {must(box.fork()), restored, open("seeded", "imported")}) {
    CHECK(output_of(copy, "ls /data; ls /bin | grep -x -e yes -e tac -e cat") == "new\ncat\n");
  }
  const Sandbox plain = must(runtime.sandbox("plain"));
  CHECK_THAT(error_of(plain.restore("saved")).message, Contains("template"));
}

TEST_CASE_METHOD(WithTemplates, "owners and setuid bits outlive a stop and go into every copy",
                 "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  import();
  const Sandbox box = open("source");
  output_of(box, give_files_away);
  const auto check_owners = [](const Sandbox& copy) {
    CHECK(output_of(copy, show_given_files) == given_files);
  };
  must(box.stop());
  check_owners(box);
  must(box.snapshot("saved"));
  must(runtime.checkpoints().export_to("saved", base / "archive"));
  CHECK(must(runtime.checkpoints().import_from(base / "archive", "imported")).notice.empty());
  const Sandbox fork = must(box.fork());
  output_of(box, "chown -R 5:5 /data /tmp");
  must(box.restore("saved"));
  for (const Sandbox& copy : {box, fork, open("seeded", "imported")}) {
    check_owners(copy);
    must(copy.destroy());
  }
  must(runtime.checkpoints().remove("saved"));
  must(runtime.checkpoints().remove("imported"));
  // A last holder deletes its files on a pool thread.
  CHECK(eventually([&] { return !has_entry_named(base / "state", "given"); }));
}

TEST_CASE_METHOD(WithTemplates,
                 "a template's user and what its set-up gave away are as they were left",
                 "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  import({.user = "app", .setup = {
            .commands =
            { "chown 70:71 /data/old; chmod 4755 /data/old/file" }
          }});
  const Sandbox box = open("s");
  CHECK(output_of(box, "stat -c '%u:%g %a' / /data/old /data/old/file /home /home/app") ==
        "0:0 755\n70:71 755\n0:0 4755\n0:0 755\n1234:99 755\n");
  CHECK(output_of(box, "touch own; touch /etc/passwd 2> /dev/null || id -un") == "app\n");
}

TEST_CASE_METHOD(WithTemplates, "an image's layers, ENV, WORKDIR and USER apply to commands") {
  shell(R"(for n in $(seq 40); do mkdir -p l$n/many; echo $n > l$n/many/$n; done
           mkdir l2/bin l40/data; touch l2/bin/.wh.yes l40/data/.wh..wh..opq l39/many/.wh.1
           oci_image image '{"Env":["PATH=/bin","A=a b"],"WorkingDir":"/srv","User":"app"}' \
             root $(seq -f l%g 40)
           tar -C image -cf image.tar .)");
  import({}, "image.tar");
  const Sandbox box = open("s");
  CHECK(output_of(box, "echo $A $PATH $PWD $HOME $(id -un) $(id -g)") ==
        "a b /bin /srv /home/app app 99\n");
  CHECK(output_of(box, "ls /many | wc -l; ls -A /data; ls /bin/yes 2> /dev/null; touch own") ==
        "39\n");
  CHECK(must(box.info()).working_directory == "/srv");
}

TEST_CASE_METHOD(WithTemplates, "a template's working directory may lie in the private /tmp") {
  import({.working_directory = "/tmp/app"});
  CHECK(output_of(open("s"), "pwd") == "/tmp/app\n");
}

TEST_CASE_METHOD(WithTemplates, "set-up commands run once, as root, and can install a package") {
  shell(
      R"(mkdir -p deb/DEBIAN deb/usr/bin packages root/var/lib/dpkg/info; touch root/var/lib/dpkg/status
           printf 'Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n' \
             > deb/DEBIAN/control
           printf '#!/bin/sh\necho configured > /etc/greet\n' > deb/DEBIAN/postinst
           printf '#!/bin/sh\ncat /etc/greet\n' > deb/usr/bin/greet
           chmod +x deb/DEBIAN/postinst deb/usr/bin/greet
           dpkg-deb --root-owner-group -Zgzip --build deb packages/greet.deb)");
  std::string output;
  TemplateSetup setup{.commands = {"dpkg -i /packages/greet.deb",
                                   "id -u | tee -a /runs; rm -r /data",
                                   "echo late:x:77:77::/home/late:/bin/sh >> /etc/passwd"}};
  setup.mounts.push_back({.host = base / "packages", .guest = "/packages", .read_only = true});
  setup.on_output = [&](std::string_view bytes) { output += bytes; };
  import({.user = "late", .setup = setup});
  CHECK_THAT(output, Contains("0\n"));
  for (const char* session : {"first", "second"}) {
    CHECK(
        output_of(open(session), "greet; cat /runs; id -u; pwd; ls -A /packages; [ ! -e /data ]") ==
        "configured\n0\n77\n/home/late\n");
  }
}

TEST_CASE_METHOD(WithTemplates, "a set-up command that fails or is cancelled leaves no template") {
  const auto failed = templates.import_from(base / "root", "box",
                                            {.setup = {.commands = {"echo why >&2; exit 3"}}});
  CHECK_THAT(error_of(failed).message, Contains("exited with code 3: why"));
  std::stop_source stop;
  const TemplateSetup endless{.commands = {"echo begun; sleep 300"},
                              .on_output = [&](std::string_view) { stop.request_stop(); }};
  const auto cancelled =
      templates.import_from(base / "root", "box", {.setup = endless, .stop = stop.get_token()});
  CHECK(error_of(cancelled).code == Errc::cancelled);
  CHECK(host_shell(base / "templates", "find . -mindepth 2").empty());
}

TEST_CASE_METHOD(WithTemplates, "a template stays until its last sandbox is destroyed") {
  import();
  const Sandbox box = open("s");
  must(box.start());
  const Sandbox fork = must(box.fork());
  for (const Sandbox& user : {box, fork}) {
    must(user.stop());
    CHECK(error_of(templates.remove("box")).code == Errc::permission_denied);
    must(user.destroy());
  }
  must(templates.remove("box"));
  CHECK(error_of(templates.info("box")).code == Errc::not_found);
  CHECK_THAT(error_of(open("late").start()).message, Contains("no template named 'box'"));
}

}  // namespace
}  // namespace hutch::test
