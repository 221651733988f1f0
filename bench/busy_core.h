// Another process that wants a whole core, as on a shared machine.
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

namespace gausskl::bench {

class BusyCore {
 public:
  BusyCore() : parent_(getpid()), child_(fork()) {
    if (child_ < 0) throw std::runtime_error("cannot start a busy process");
    if (child_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent_) _exit(0);
    while (true) asm volatile("");
  }
  ~BusyCore() {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }
  BusyCore(const BusyCore&) = delete;
  BusyCore& operator=(const BusyCore&) = delete;

 private:
  pid_t parent_;
  pid_t child_;
};

}  // namespace gausskl::bench
