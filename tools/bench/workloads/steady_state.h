// Counts the pages that a program touches while it serves, by the kernel's referenced bits.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <string>
#include <sys/prctl.h>

// Huge pages are turned off: each has one referenced bit, so the count would depend on chance.
static const int without_huge_pages = prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);

// `serve` answers one request. The last line of the output is the KiB touched. If SERVE_SECONDS is
// set, it serves for that long instead, and leaves the referenced bits to a profiler.
template <typename Serve> void serve_and_measure(long requests, Serve serve) {
  unsigned long sum = 0;
  const char *seconds = std::getenv("SERVE_SECONDS");
  const std::time_t end = seconds ? std::time(nullptr) + std::strtol(seconds, nullptr, 10) : 0;
  if (!seconds)
    std::ofstream("/proc/self/clear_refs") << "1";
  for (long request = 0; seconds ? std::time(nullptr) <= end : request < requests; request++)
    sum += serve();
  std::ifstream totals("/proc/self/smaps_rollup");
  for (std::string word; totals >> word;)
    if (word == "Referenced:" && totals >> word)
      std::printf("%lu\n%s\n", sum, word.c_str());
  std::exit(0);
}
