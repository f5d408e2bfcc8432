// A pool of threads that run one large job each, in turn. Each job leaves a few results behind.
#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

static std::mutex one_at_a_time;
static std::vector<std::string> *results; // Kept until the process ends.

static void run_job() {
  const std::lock_guard<std::mutex> turn(one_at_a_time);
  std::vector<std::string> rows;
  for (int row = 1; row <= 8000; row++) {
    rows.emplace_back(2000, 'x');
    if (row % 200 == 0)
      results->push_back(rows.back());
  }
}

int main() {
  results = new std::vector<std::string>;
  std::vector<std::thread> pool(8);
  std::atomic<size_t> jobs_left{pool.size()};
  for (std::thread &worker : pool)
    worker = std::thread([&] {
      run_job();
      for (jobs_left--; jobs_left;)
        std::this_thread::sleep_for(std::chrono::milliseconds(250));
    });
  for (std::thread &worker : pool)
    worker.join();
}
