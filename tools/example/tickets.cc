// A ticket system that keeps all its history in memory, and serves only the open tickets.

#include <cstdio>
#include <cstring>
#include <unistd.h>

struct Ticket {
  long views;
  char text[1000];
};

enum { CLOSED = 40000, OPEN = 20000 };
Ticket *closed_tickets[CLOSED], *open_tickets[OPEN];

__attribute__((noinline)) void load_history() {
  for (Ticket *&ticket : closed_tickets)
    std::memset(ticket = new Ticket, 1, sizeof(Ticket));
}

__attribute__((noinline)) void load_open() {
  for (Ticket *&ticket : open_tickets)
    std::memset(ticket = new Ticket, 0, sizeof(Ticket));
}

int main() {
  load_history();
  load_open();
  for (int round = 0; round < 300; round++) {
    for (Ticket *ticket : open_tickets)
      ticket->views++;
    usleep(10000);
  }
  std::printf("%ld views\n", open_tickets[0]->views);
}
