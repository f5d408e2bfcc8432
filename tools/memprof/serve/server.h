// The server of --listen. It serves the current profile in pprof's format over HTTP, at
// /debug/pprof/heap and /debug/pprof/allocs as a Go program does.
//
// Invariant: a slow HTTP client blocks neither the server nor the profiled processes.
#pragma once

#include "serve/current.h"

struct server;

// `address` is PORT for loopback, or HOST:PORT, or [HOST]:PORT. Port 0 is any that is free.
struct server *server_bind(const char *address, GError **error);

// The URL of the heap profile.
const char *server_url(const struct server *server);

// Starts serving on a new thread. That inherits the caller's signal mask, which must block SIGPIPE.
// Returns false if no thread can be started.
bool server_start(struct server *server, struct source source);

// Ends the thread, as before a fork. Connections stay open, and server_start() resumes the work.
void server_pause(struct server *server);

// Stops and frees the server, which may be NULL or not started.
void server_free(struct server *server);
