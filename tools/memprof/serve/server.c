#include "serve/server.h"

#include "export/pprof.h"
#include "serve/folding.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <netdb.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEAP_PATH "/debug/pprof/heap"
#define ALLOCATIONS_PATH "/debug/pprof/allocs"

enum { IDLE_SECONDS = 30, LONGEST_SECONDS = 3600, WAITING_LIMIT = 32, HEADER_LIMIT = 16384 };
enum { TOO_MANY_REQUESTS = 429 };

struct server {
  struct event_base *events;
  struct evhttp *http;
  struct event *ending;
  char *url;
  GThread *thread;
  struct source source;
  struct counters *counters;
  struct folding *folding; // For all requests without seconds=.
  // The counters are reused until `fresh_until`, so that requests that queued up cost no more work.
  gint64 taken, fresh_until;
  GQueue waiting;
};

// A request with seconds=, which waits between its two snapshots.
struct waiting {
  struct server *server;
  struct evhttp_request *request;
  struct event *timer;
  GArray *earlier; // The counters' values at the first.
  gint64 began;
};

// With the header X-Go-Pprof, which Go sets too, pprof shows the error's text to the user.
static void refuse(struct evhttp_request *request, int status, const char *text) {
  struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Content-Type", "text/plain; charset=utf-8");
  evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
  evhttp_add_header(headers, "X-Go-Pprof", "1");
  evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text);
  evhttp_send_reply(request, status, NULL, NULL);
}

static bool refresh(struct server *self, struct evhttp_request *request) {
  const gint64 began = g_get_monotonic_time();
  g_autoptr(GError) error = NULL;
  if (began < self->fresh_until)
    return true;
  self->taken = began;
  if (!counters_update(self->counters, &self->source, &error))
    refuse(request, HTTP_SERVUNAVAIL, error->message);
  return !error;
}

static bool is_for_heap(const struct evhttp_request *request) {
  return !g_strcmp0(evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)), HEAP_PATH);
}

// Adds the samples for the change since `earlier`. No collector subtracts such profiles, so each is
// folded by itself.
static void add_change(const struct server *self, const GArray *earlier,
                       struct pprof_message *message) {
  g_autoptr(GArray) change = g_array_copy(self->counters->values);
  for (size_t number = 0; number < earlier->len; number++)
    for (enum pprof_column column = 0; column < SERVED_COLUMNS; column++)
      g_array_index(change, struct go_values, number).of[column] -=
          g_array_index(earlier, struct go_values, number).of[column];
  g_autoptr(owned_folding) folding = folding_new(self->counters);
  folding_fill(folding, change, message);
}

static void send_profile(struct server *self, struct evhttp_request *request,
                         const struct waiting *waiting) {
  g_autoptr(owned_pprof_message) message = pprof_message_new(&self->counters->frames);
  pprof_add_served_types(message, is_for_heap(request) ? INUSE_SPACE : ALLOC_SPACE,
                         self->counters->has_idle && !self->counters->lacks_idle);
  if (waiting)
    add_change(self, waiting->earlier, message);
  else
    folding_fill(self->folding, self->counters->values, message);
  const struct pprof_times times = {(uint64_t)g_get_real_time() / 1000,
                                    waiting ? (uint64_t)(self->taken - waiting->began) / 1000 : 0};
  g_autoptr(GError) error = NULL;
  FILE *file = fdopen(memfd_create("memprof reply", MFD_CLOEXEC), "w+");
  if (!file || !pprof_write(file, message, times, self->counters->sample_interval, &error)) {
    refuse(request, HTTP_INTERNAL, error ? error->message : g_strerror(errno));
  } else {
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", "application/octet-stream");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Content-Disposition",
                      is_for_heap(request) ? "attachment; filename=\"heap\""
                                           : "attachment; filename=\"allocs\"");
    evbuffer_add_file(evhttp_request_get_output_buffer(request), dup(fileno(file)), 0, -1);
    evhttp_send_reply(request, HTTP_OK, NULL, NULL);
  }
  if (file)
    fclose(file);
  self->fresh_until = g_get_monotonic_time() + 1000;
}

static void free_waiting(void *context) {
  struct waiting *waiting = context;
  event_free(waiting->timer);
  g_array_unref(waiting->earlier);
  g_free(waiting);
}

// The request stays valid until it is answered, even if its client has gone.
static void finish_waiting(int unused, short kind, void *context) {
  struct waiting *waiting = context;
  struct server *self = waiting->server;
  (void)unused, (void)kind;
  self->fresh_until = 0;
  if (refresh(self, waiting->request))
    send_profile(self, waiting->request, waiting);
  g_queue_remove(&self->waiting, waiting);
  free_waiting(waiting);
}

static void begin_waiting(struct server *self, struct evhttp_request *request, uint64_t seconds) {
  struct waiting *waiting = g_new(struct waiting, 1);
  *waiting = (struct waiting){self, request, evtimer_new(self->events, finish_waiting, waiting),
                              g_array_copy(self->counters->values), self->taken};
  evhttp_connection_set_timeout(evhttp_request_get_connection(request),
                                (int)seconds + IDLE_SECONDS);
  evtimer_add(waiting->timer, (&(struct timeval){(time_t)seconds, 0}));
  g_queue_push_tail(&self->waiting, waiting);
}

// Refuses the oldest waiting request if there are too many, so that HTTP clients that have gone
// cannot lock others out for an hour.
static void make_room(struct server *self) {
  if (self->waiting.length < WAITING_LIMIT)
    return;
  struct waiting *oldest = g_queue_pop_head(&self->waiting);
  refuse(oldest->request, TOO_MANY_REQUESTS, "too many requests with seconds= came after this one");
  free_waiting(oldest);
}

static void answer(struct evhttp_request *request, void *context) {
  struct server *self = context;
  struct evkeyvalq query;
  uint64_t seconds = 0;
  const bool is_malformed = evhttp_parse_query_str(
      evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request)) ?: "", &query);
  const char *duration = evhttp_find_header(&query, "seconds") ?: "",
             *debug = evhttp_find_header(&query, "debug") ?: "0";
  if (is_malformed)
    refuse(request, HTTP_BADREQUEST, "each part of the query takes a value, as in gc=1");
  else if (*duration &&
           !g_ascii_string_to_unsigned(duration, 10, 1, LONGEST_SECONDS, &seconds, NULL))
    refuse(request, HTTP_BADREQUEST, "seconds takes a whole number from 1 to 3600");
  else if (!g_str_equal(debug, "0"))
    refuse(request, HTTP_BADREQUEST, "there is no text form; use `go tool pprof -top URL`");
  else if (refresh(self, request))
    seconds                                   ? make_room(self),
        begin_waiting(self, request, seconds) : send_profile(self, request, NULL);
  evhttp_clear_headers(&query);
}

static void answer_other(struct evhttp_request *request, void *unused) {
  (void)unused;
  refuse(request, HTTP_NOTFOUND, "only " HEAP_PATH " and " ALLOCATIONS_PATH " are served");
}

// accept() fails when descriptors have run out. Pause, and do not spin, until idle connections time
// out.
static void rest_after_error(struct evconnlistener *listener, void *unused) {
  (void)listener, (void)unused;
  g_usleep(10L * 1000);
}

static void ignore_log(int severity, const char *message) { (void)severity, (void)message; }

static void end_loop(int unused, short kind, void *events) {
  (void)unused, (void)kind;
  event_base_loopbreak(events);
}

static struct addrinfo *resolve(const char *address, GError **error) {
  const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
  const size_t brackets = colon && *address == '[' && colon[-1] == ']';
  g_autofree char *host =
      colon ? g_strndup(address + brackets, (size_t)(colon - address) - 2 * brackets)
            : g_strdup("127.0.0.1");
  if (!*host || !g_ascii_string_to_unsigned(port, 10, 0, UINT16_MAX, NULL, NULL))
    return FAILURE_WITH(
        NULL, error,
        "--listen takes PORT for loopback, or ADDRESS:PORT such as 0.0.0.0:6060, not '%s'",
        address);
  struct addrinfo *found;
  const int failure =
      getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
  return failure ? FAILURE_WITH(NULL, error, "--listen %s: %s", address, gai_strerror(failure))
                 : found;
}

static char *url_of(int socket) {
  struct sockaddr_storage address = {.ss_family = AF_UNSPEC};
  socklen_t size = sizeof address;
  char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
  getsockname(socket, (struct sockaddr *)&address, &size);
  getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
              NI_NUMERICHOST | NI_NUMERICSERV);
  return g_strdup_printf(address.ss_family == AF_INET6 ? "http://[%s]:%s%s" : "http://%s:%s%s",
                         host, port, HEAP_PATH);
}

struct server *server_bind(const char *address, GError **error) {
  struct addrinfo *found = resolve(address, error);
  if (!found)
    return NULL;
  struct server *self = g_new0(struct server, 1);
  self->counters = counters_new();
  self->folding = folding_new(self->counters);
  event_set_log_callback(ignore_log);
  self->events = event_base_new();
  self->http = evhttp_new(self->events);
  self->ending = event_new(self->events, eventfd(0, EFD_CLOEXEC), EV_READ, end_loop, self->events);
  struct evconnlistener *listener = evconnlistener_new_bind(
      self->events, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
      SOMAXCONN, found->ai_addr, (int)found->ai_addrlen);
  if (!listener)
    SET_ERROR(error, "--listen %s: %s", address, g_strerror(errno));
  freeaddrinfo(found);
  if (!listener) {
    server_free(self);
    return NULL;
  }
  self->url = url_of(evconnlistener_get_fd(listener));
  evhttp_bind_listener(self->http, listener);
  evconnlistener_set_error_cb(listener, rest_after_error);
  evhttp_set_allowed_methods(self->http, EVHTTP_REQ_GET);
  evhttp_set_timeout(self->http, IDLE_SECONDS);
  evhttp_set_max_headers_size(self->http, HEADER_LIMIT);
  evhttp_set_max_body_size(self->http, 0);
  evhttp_set_cb(self->http, HEAP_PATH, answer, self);
  evhttp_set_cb(self->http, ALLOCATIONS_PATH, answer, self);
  evhttp_set_gencb(self->http, answer_other, NULL);
  return self;
}

const char *server_url(const struct server *self) { return self->url; }

static void *serve(void *events) { return GINT_TO_POINTER(event_base_dispatch(events)); }

bool server_start(struct server *self, struct source source) {
  self->source = source;
  event_add(self->ending, NULL);
  self->thread = g_thread_try_new("server", serve, self->events, NULL);
  return self->thread;
}

void server_pause(struct server *self) {
  const int ending = event_get_fd(self->ending);
  if (!self->thread || eventfd_write(ending, 1))
    return;
  g_thread_join(g_steal_pointer(&self->thread));
  eventfd_read(ending, &(eventfd_t){0});
}

void server_free(struct server *self) {
  if (!self)
    return;
  const int ending = event_get_fd(self->ending);
  server_pause(self);
  evhttp_del_cb(self->http, HEAP_PATH);
  evhttp_del_cb(self->http, ALLOCATIONS_PATH);
  event_del(self->ending);
  for (struct waiting *waiting; (waiting = g_queue_pop_head(&self->waiting)); free_waiting(waiting))
    refuse(waiting->request, HTTP_SERVUNAVAIL, "the profiling has ended");
  event_base_loop(self->events, EVLOOP_ONCE | EVLOOP_NONBLOCK);
  folding_free(self->folding);
  counters_free(self->counters);
  evhttp_free(self->http);
  event_free(self->ending);
  close(ending);
  event_base_free(self->events);
  g_free(self->url);
  g_free(self);
}
