#include <hutch/hutch.hpp>

int main() {
  const hutch::Runtime runtime{{.sandbox = SANDBOX}};
}
