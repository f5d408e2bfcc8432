// Counts the pages that a program touches while it serves, by the kernel's referenced bits.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <sys/prctl.h>

// Huge pages are turned off: each has one referenced bit, so the count would depend on chance.
static const int without_huge_pages = prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);

// `serve` answers one request. The last line of the output is the KiB touched.
template <typename Serve> void serve_and_measure(long requests, Serve serve) {
  unsigned long sum = 0;
  std::ofstream("/proc/self/clear_refs") << "1";
  for (long request = 0; request < requests; request++)
    sum += serve();
  std::ifstream totals("/proc/self/smaps_rollup");
  for (std::string word; totals >> word;)
    if (word == "Referenced:" && totals >> word)
      std::printf("%lu\n%s\n", sum, word.c_str());
  std::exit(0);
}
