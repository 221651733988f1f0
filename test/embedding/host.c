/* usage: host SCENARIO LIBRARY
   A program that loads gausskl at run time and treats it roughly. It exits with 0 if all is well.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <gausskl/gausskl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

enum { DIM = 64, MOST_ROWS = 16384, ROWS_A_THREAD = 1024 };

static const char* path;
static void* library;
static int threads_started;
static int regions;
static useconds_t stall;

static void* openmp(void) {
  void* runtime = dlopen("libgomp.so.1", RTLD_NOW);
  REQUIRE(runtime != NULL);
  return runtime;
}

/* These two stand in front of the real ones, to count calls and to make teams late. */
int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                   void* argument) {
  __typeof__(&pthread_create) real = dlsym(RTLD_NEXT, "pthread_create");
  ++threads_started;
  return real(thread, attributes, start, argument);
}

void GOMP_parallel(void (*body)(void*), void* argument, unsigned threads, unsigned flags) {
  void* runtime = openmp();
  __typeof__(&GOMP_parallel) real = dlsym(runtime, "GOMP_parallel");
  ++regions;
  real(body, argument, threads, flags);
  dlclose(runtime);
  if (stall != 0) usleep(stall);
}

static void nothing(void* argument) { (void)argument; }

static void load(void) {
  library = dlopen(path, RTLD_NOW);
  REQUIRE(library != NULL);
}

static void compute(size_t rows, int threads) {
  static float ones[MOST_ROWS * DIM];
  static float values[MOST_ROWS];
  for (size_t i = 0; i < rows * DIM; ++i) ones[i] = 1;
  memset(values, 0, sizeof values);
  const gausskl_array array = {
      .data = ones, .type = GAUSSKL_FLOAT32, .layout = GAUSSKL_PACKED, .count = rows * DIM};
  const gausskl_batch p = {
      .size = sizeof p, .form = GAUSSKL_VARIANCE, .dim = DIM, .mean = array, .spread = array};
  const gausskl_batch q = {.size = sizeof q, .form = GAUSSKL_STANDARD_NORMAL};
  const gausskl_output out = {
      .data = values, .type = GAUSSKL_FLOAT32, .layout = GAUSSKL_PACKED, .count = rows};
  const gausskl_options options = {.size = sizeof options, .threads = threads};
  __typeof__(&gausskl_kl) kl = dlsym(library, "gausskl_kl");
  REQUIRE(kl(&p, &q, &out, &options).code == GAUSSKL_OK);
  for (size_t i = 0; i < rows; ++i) REQUIRE(values[i] > 31.999F && values[i] < 32.001F);
}

static void late_teams(void) {
  load();
  stall = 20000;
  for (int i = 0; i < 200; ++i) compute(2 * ROWS_A_THREAD, 0);
  REQUIRE(regions > 0 && regions < 50);
}

/* Repeats a call until it has had a team, since a busy machine makes it back off. */
static void compute_in_team(size_t rows, int threads) {
  for (const int before = regions; regions == before;) compute(rows, threads);
}

static void changing_work(void) {
  load();
  compute_in_team(MOST_ROWS, 0);
  const int at_first = threads_started;
  REQUIRE(at_first > 0);
  for (int threads = 0; threads <= 3; threads += 3) {
    compute_in_team(2 * ROWS_A_THREAD, threads);
    GOMP_parallel(nothing, NULL, 0, 0);
    compute_in_team(MOST_ROWS, threads);
  }
  REQUIRE(threads_started == at_first);
}

static void two_threads_of_many(void) {
  load();
  compute_in_team(MOST_ROWS, 2);
  /* One is a trial, and the other is OpenMP's. */
  REQUIRE(threads_started <= 2);
}

static void compute_within(void* argument) {
  (void)argument;
  compute(MOST_ROWS, 0);
}

static void region_of_one(void) {
  load();
  GOMP_parallel(compute_within, NULL, 1, 0);
  REQUIRE(threads_started == 0);
}

/* Leaves address space for only this many threads' stacks. */
static void compute_with_room_for(size_t threads) {
  const size_t stack = (size_t)256 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack);
  REQUIRE(pthread_setattr_default_np(&attributes) == 0);
  load();
  size_t pages = 0;
  FILE* sizes = fopen("/proc/self/statm", "r");
  REQUIRE(sizes != NULL && fscanf(sizes, "%zu", &pages) == 1);
  const rlim_t most = pages * (size_t)getpagesize() + threads * stack + stack / 8;
  REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
  for (int i = 0; i < 3; ++i) compute(MOST_ROWS, 0);
  REQUIRE((regions > 0) == (threads > 0));
}

static void no_threads(void) { compute_with_room_for(0); }
static void few_threads(void) { compute_with_room_for(2); }

static void unloading(void) {
  for (int i = 0; i < 3; ++i) {
    load();
    compute_in_team(MOST_ROWS, 0);
    REQUIRE(dlclose(library) == 0);
    REQUIRE(dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
    REQUIRE(dlopen("libgomp.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL);
  }
}

static void load_in_child(int expected_regions) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    regions = 0;
    load();
    compute(MOST_ROWS, 0);
    REQUIRE(regions == expected_regions);
    _exit(0);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void fork_after_openmp(void) {
  openmp();
  GOMP_parallel(nothing, NULL, 0, 0);
  load_in_child(0);
}

static void fork_without_openmp(void) { load_in_child(1); }

#define SCENARIO(name) \
  if (strcmp(argv[1], #name) == 0) return name(), 0

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  path = argv[2];
  alarm(120);
  SCENARIO(late_teams);
  SCENARIO(changing_work);
  SCENARIO(two_threads_of_many);
  SCENARIO(region_of_one);
  SCENARIO(no_threads);
  SCENARIO(few_threads);
  SCENARIO(unloading);
  SCENARIO(fork_after_openmp);
  SCENARIO(fork_without_openmp);
  return 2;
}
