// Relays sd_notify() messages to the service manager. The manager takes the tool for the service's
// main process, and by default (NotifyAccess=main) ignores messages from any other. So the command
// gets a NOTIFY_SOCKET of ours, and the tool sends the command's messages on as its own.
//
// Messages from the service's other processes are sent on in their name if the tool has the right
// to, and otherwise by a helper process. Either way the manager applies its own NotifyAccess=.
//
// The tool stays the manager's main process even after MAINPID=, because the new main process still
// writes to our socket. That process becomes the command's *successor*: the tool relays signals to
// it, and ends with its status.
//
// Invariant: anyone can write to the socket, but only processes in the tool's cgroup are relayed,
//            which is how the manager tells services apart too.
// Threads:   for use by the main thread only. All functions accept NULL for `relay`.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct notify_relay;

// Returns NULL if no manager expects messages from this process. Call it before starting threads,
// with signals blocked. It makes the tool a subreaper, so that it learns a successor's status.
struct notify_relay *notify_relay_new(void);

// Takes ownership of `environment`, and returns it with NOTIFY_SOCKET naming our socket.
char **notify_relay_redirect(const struct notify_relay *relay, char **environment);

// Sets the process whose messages are sent as the tool's. 0 stands for none.
void notify_relay_set_main(struct notify_relay *relay, pid_t id);

// That process, which MAINPID= may have changed; or 0.
pid_t notify_relay_main(const struct notify_relay *relay);

// The socket, for poll(); or -1.
int notify_relay_socket(const struct notify_relay *relay);

// Sends on the messages that have arrived.
void notify_relay_forward(struct notify_relay *relay);

// Ends the helper process. Call it when the tool stops being the manager's main process, and so can
// send for the others itself.
void notify_relay_resign(struct notify_relay *relay);
