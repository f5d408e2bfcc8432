// An index that every request searches, allocated in step with records that are never read.

#include "steady_state.h"

#include <cstring>
#include <map>
#include <random>

struct Record {
  char text[200];
};

int main() {
  const unsigned count = 400000;
  std::minstd_rand random(1); // NOLINT(bugprone-random-generator-seed): runs are to be alike.
  std::map<unsigned, Record *> index;
  while (index.size() < count) {
    Record *&record = index[random()];
    record = record ?: new Record;
    std::memset(record->text, 'x', sizeof record->text);
  }
  serve_and_measure(3000000, [&] {
    const auto found = index.lower_bound(random());
    return found == index.end() ? 0 : found->first;
  });
}
