#include "parallel/process.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdio>
#include <cstring>

#ifdef __linux__
#include <link.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "core/buffer.h"

namespace gausskl::impl {
namespace {

#ifdef __linux__
bool forked_without_exec() {
  constexpr unsigned kForkedWithoutExec = 0x40;  // the kernel's PF_FORKNOEXEC
  std::FILE* file = std::fopen("/proc/self/stat", "re");
  if (file == nullptr) return false;
  char text[256]{};
  const size_t length = std::fread(text, 1, sizeof text - 1, file);
  std::fclose(file);
  // The second field is the program's name in brackets, which may hold anything.
  const void* name_end = memrchr(text, ')', length);
  unsigned flags = 0;
  return name_end != nullptr &&
         std::sscanf(static_cast<const char*>(name_end), ") %*c %*d %*d %*d %*d %*d %u", &flags) ==
             1 &&
         (flags & kForkedWithoutExec) != 0;
}

// The place, in the order of loading, of the program or library that holds an address.
int load_order(const void* address) {
  struct Search {
    uintptr_t address;
    int order;
  } search{reinterpret_cast<uintptr_t>(address), 0};
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t /*size*/, void* argument) {
        auto& [wanted, order] = *static_cast<Search*>(argument);
        for (int i = 0; i < module->dlpi_phnum; ++i) {
          const auto& segment = module->dlpi_phdr[i];
          if (wanted - module->dlpi_addr - segment.p_vaddr < segment.p_memsz) return 1;
        }
        ++order;
        return 0;
      },
      &search);
  return search.order;
}

long own_thread_id() { return syscall(SYS_gettid); }

// A joined thread counts against the limits until the kernel has finished with it.
void wait_until_gone(long id) {
  // A debugger can keep it for as long as it likes.
  constexpr int kMostTries = 1000;
  for (int i = 0; i < kMostTries && syscall(SYS_tgkill, getpid(), id, 0) == 0; ++i) usleep(10);
}
#else
bool forked_without_exec() { return false; }
int load_order(const void* /*address*/) { return 0; }
long own_thread_id() { return 0; }
void wait_until_gone(long /*id*/) {}
#endif

struct TrialThread {
  pthread_t handle;
  long id;
  pthread_mutex_t* gate;

  static void* wait_at_gate(void* argument) {
    auto& self = *static_cast<TrialThread*>(argument);
    self.id = own_thread_id();
    pthread_mutex_lock(self.gate);
    pthread_mutex_unlock(self.gate);
    return nullptr;
  }
};

}  // namespace

void keep_loaded(const void* function) {
  Dl_info library{};
  if (dladdr(function, &library) != 0)
    dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

bool may_be_inherited(const void* function) {
  // A library that was loaded along with gausskl comes after it.
  return load_order(function) < load_order(reinterpret_cast<const void*>(&own_thread_id)) &&
         forked_without_exec();
}

int startable_threads(int wanted) {
  Buffer<TrialThread> threads;
  if (!threads.allocate(static_cast<size_t>(wanted))) return 0;
  pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&gate);
  TrialThread* const first = threads.get();
  int started = 0;
  for (; started < wanted; ++started) {
    TrialThread& thread = first[started];
    thread.gate = &gate;
    if (pthread_create(&thread.handle, nullptr, TrialThread::wait_at_gate, &thread) != 0) break;
  }
  pthread_mutex_unlock(&gate);
  for (int i = 0; i < started; ++i) pthread_join(first[i].handle, nullptr);
  for (int i = 0; i < started; ++i) wait_until_gone(first[i].id);
  return started;
}

}  // namespace gausskl::impl
