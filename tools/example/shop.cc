// A service that has been running for too long. It keeps every session, and loses its receipts.

#include <map>
#include <unistd.h>

struct Session {
  virtual ~Session() = default;
  char state[500] = "";
};

struct Receipt {
  virtual ~Receipt() = default;
  char text[100] = "";
};

std::map<int, Session *> sessions;
Receipt *volatile last_receipt;

int main() {
  for (int id = 0;; id++) {
    sessions[id] = new Session;
    if (id % 10 == 0)
      last_receipt = new Receipt;
    if (id >= 100000)
      usleep(2000);
  }
}
