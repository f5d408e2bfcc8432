// Serves the current profile over HTTP, at the two paths where a Go program serves its heap.
//
// Invariant: it waits for no client, and the processes wait for nothing here.
#pragma once

#include "serve/current.h"

struct server;

// `address` is PORT for loopback, or HOST:PORT, or [HOST]:PORT. Port 0 is any that is free.
struct server *server_bind(const char *address, GError **error);

// Of the heap.
const char *server_url(const struct server *server);

// On a thread of its own, which has the caller's signal mask. That must block SIGPIPE.
// Returns false if no thread can be started.
bool server_start(struct server *server, struct source source);

// May be given NULL, or one that has not started.
void server_free(struct server *server);
