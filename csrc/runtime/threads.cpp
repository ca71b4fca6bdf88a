#include "runtime/threads.h"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>

#include "runtime/float_mode.h"

namespace frcnn {
namespace {

constexpr int64_t kMaxThreads = 1024;

struct Job {
  int64_t count;
  void (*task)(const void*, int64_t);
  const void* context;
  uint64_t float_mode = FloatMode::current();
  std::atomic<int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error{};

  void work() {
    const FloatMode mode(float_mode);
    try {
      for (int64_t i; (i = next++) < count;) task(context, i);
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
      next = count;
    }
  }
};

// The caller works too and closes the job when no task is left, so a worker that wakes late
// delays nothing.
class Pool {
 public:
  void run(Job& job, int helpers) {
    if (busy_.exchange(true)) return job.work();
    {
      std::lock_guard<std::mutex> lock(mutex_);
      hire(helpers);
      job_ = &job, seats_ = helpers;
    }
    for (int i = 0; i < helpers; ++i) opened_.notify_one();
    job.work();
    std::unique_lock<std::mutex> lock(mutex_);
    seats_ = 0;
    lock.unlock();
    // The last task usually ends sooner than a sleep and a wake-up would take.
    for (int i = 0; i < 200 && working_ > 0; ++i) sched_yield();
    lock.lock();
    finished_.wait(lock, [&] { return working_ == 0; });
    busy_ = false;
  }

 private:
  void hire(int count) {
    try {
      for (; workers_ < count; ++workers_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The process may not have more threads. Those that exist do the work.
    }
  }

  void serve() {
    std::unique_lock<std::mutex> lock(mutex_);
    for (;;) {
      opened_.wait(lock, [&] { return seats_ > 0; });
      --seats_, ++working_;
      Job* job = job_;
      lock.unlock();
      job->work();
      lock.lock();
      if (--working_ == 0) finished_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable opened_, finished_;
  std::atomic<bool> busy_{false};
  std::atomic<int> working_{0};
  Job* job_ = nullptr;
  int seats_ = 0, workers_ = 0;
};

// Never destroyed, since its workers outlive main. A forked child has none of them: it starts anew.
Pool* pool = new Pool;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });

std::atomic<int> thread_count{0};

int default_thread_count() {
  if (const char* text = getenv("FRCNN_NUM_THREADS"); text && *text) {
    char* end;
    const long count = strtol(text, &end, 10);
    if (*end == 0 && count >= 1 && count <= kMaxThreads) return int(count);
    throw std::invalid_argument(std::string("FRCNN_NUM_THREADS must be from 1 to 1024, got ") +
                                text);
  }
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

}  // namespace

int num_threads() {
  if (thread_count == 0) thread_count = default_thread_count();
  return thread_count;
}

void set_num_threads(int64_t count) {
  if (count < 1 || count > kMaxThreads) {
    throw std::invalid_argument("count must be from 1 to 1024, got " + std::to_string(count));
  }
  thread_count = int(count);
}

void run_tasks(int64_t count, int threads, void (*task)(const void*, int64_t),
               const void* context) {
  Job job{count, task, context};
  pool->run(job, threads - 1);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace frcnn
