// A runtime that joins a cluster. Its handles reach any session, on whichever node that lives.

#include <iostream>

#include <hutch/embed/cluster/cluster.hpp>
#include <hutch/hutch.hpp>

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "Usage: " << argv[0] << " ETCD_URL CERTS_DIR STATE_DIR SESSION\n";
    return 2;
  }
  const auto sandbox = [](const hutch::SessionContext& session) {
    return hutch::local_sandbox({.id = session.id});
  };

  // Without the callback, the state directory and `listen`, it would be a client that owns nothing.
  const hutch::Cluster cluster{
      {.etcd = {.endpoints = {argv[1]}}, .certificates = argv[2], .listen = "127.0.0.1:0"}};
  const hutch::Runtime runtime{
      {.sandbox = sandbox, .state_directory = argv[3], .cluster = cluster}};

  const auto box = runtime.sandbox(argv[4]);
  const auto run = box.and_then([](const auto& found) { return found.exec({.shell = "ls"}); });
  if (!run) {
    std::cerr << run.error().message << "\n";
    return 1;
  }
  std::cout << run->out;
  std::cout << "That ran " << (box->info()->node == cluster.node() ? "here" : "on another node")
            << ", in a cluster of " << cluster.nodes()->size() << "\n";
}
