#include "launch/notify_relay.h"

#include "launch/service_manager.h"
#include "os/process.h"

#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define VARIABLE "NOTIFY_SOCKET"

enum {
  TEXT_CAPACITY = 4096, // systemd ignores longer messages.
  FILE_CAPACITY = 253,  // The most descriptors that the kernel puts into one message.
  // More than a socket's queue holds by default. It bounds the time for which signals must wait.
  MESSAGES_PER_ROUND = 1024,
};

struct notify_relay {
  struct sockaddr_un manager;
  socklen_t manager_size;
  int socket;
  int helper; // A socket to the helper process, or -1.
  pid_t main;
};

struct notification {
  char text[TEXT_CAPACITY + 1];
  int files[FILE_CAPACITY];
  size_t file_count;
  struct ucred sender;
};

union control {
  struct cmsghdr header;
  char room[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int[FILE_CAPACITY]))];
};

static void close_files(struct notification *message) {
  while (message->file_count)
    close(message->files[--message->file_count]);
}

// Returns false if there is no message. One that systemd would ignore, because it was truncated or
// has a zero byte before its end, gets an empty text.
static bool receive(int socket, struct notification *message, int flags) {
  union control control;
  struct msghdr header = {.msg_iov = &(struct iovec){message->text, TEXT_CAPACITY},
                          .msg_iovlen = 1,
                          .msg_control = &control,
                          .msg_controllen = sizeof control};
  const ssize_t size = recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC);
  if (size < 0)
    return false;
  message->text[size] = '\0';
  message->file_count = 0;
  message->sender = (struct ucred){0, (uid_t)-1, (gid_t)-1};
  for (struct cmsghdr *part = CMSG_FIRSTHDR(&header); part; part = CMSG_NXTHDR(&header, part))
    if (part->cmsg_type == SCM_CREDENTIALS) {
      memcpy(&message->sender, CMSG_DATA(part), sizeof message->sender);
    } else if (part->cmsg_type == SCM_RIGHTS) {
      message->file_count = MIN((part->cmsg_len - CMSG_LEN(0)) / sizeof(int), FILE_CAPACITY);
      memcpy(message->files, CMSG_DATA(part), message->file_count * sizeof(int));
    }
  if (header.msg_flags & (MSG_TRUNC | MSG_CTRUNC) || strlen(message->text) + 1 < (size_t)size)
    *message->text = '\0';
  return true;
}

// Appends a control message, unless `size` is 0.
static void add_control(struct msghdr *header, int type, const void *data, size_t size) {
  if (!size)
    return;
  struct cmsghdr *part = (struct cmsghdr *)((char *)header->msg_control + header->msg_controllen);
  *part = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = type};
  memcpy(CMSG_DATA(part), data, size);
  header->msg_controllen += CMSG_SPACE(size);
}

// Sends a message to `header`'s address. `sender` is NULL to send it in our own name.
static bool transmit(int socket, struct msghdr header, const struct notification *message,
                     const struct ucred *sender) {
  union control control = {.room = ""};
  header.msg_iov = &(struct iovec){(char *)message->text, strlen(message->text)};
  header.msg_iovlen = 1;
  header.msg_control = &control;
  add_control(&header, SCM_RIGHTS, message->files, message->file_count * sizeof(int));
  add_control(&header, SCM_CREDENTIALS, sender, sender ? sizeof *sender : 0);
  return sendmsg(socket, &header, MSG_NOSIGNAL) >= 0;
}

// As sd_notify() does, it uses a new socket each time, so the manager may be restarted in between.
static bool tell_manager(const struct notify_relay *self, const struct notification *message,
                         const struct ucred *sender) {
  const int sending = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (sending < 0)
    return false;
  const struct msghdr header = {.msg_name = (void *)&self->manager,
                                .msg_namelen = self->manager_size};
  const bool is_sent = transmit(sending, header, message, sender);
  close(sending);
  return is_sent;
}

// The helper's main loop. It confirms each message, so that the manager gets all in their order.
G_GNUC_NORETURN static void run_helper(const struct notify_relay *self, int tool) {
  static struct notification message;
  prctl(PR_SET_NAME, "notify relay");
  dup2(tool, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  while (receive(STDIN_FILENO, &message, 0) && *message.text) {
    tell_manager(self, &message, NULL);
    close_files(&message);
    send(STDIN_FILENO, "", 1, MSG_NOSIGNAL);
  }
  _exit(0);
}

static void start_helper(struct notify_relay *self) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
    return;
  if (!fork())
    run_helper(self, ends[1]);
  close(ends[1]);
  self->helper = ends[0];
}

// An address is a path, or "@" and an abstract name. Binding without a name picks an abstract one.
struct notify_relay *notify_relay_new(void) {
  const char *address = g_getenv(VARIABLE) ?: "";
  struct notify_relay self = {.manager.sun_family = AF_UNIX, .helper = -1};
  if ((*address != '/' && *address != '@') || strlen(address) >= sizeof self.manager.sun_path ||
      (g_getenv("SYSTEMD_EXEC_PID") && !is_started_by_systemd()))
    return NULL;
  g_strlcpy(self.manager.sun_path, address, sizeof self.manager.sun_path);
  self.manager.sun_path[0] = *address == '@' ? '\0' : '/';
  self.manager_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(address));
  self.socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (self.socket < 0)
    return NULL;
  if (setsockopt(self.socket, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) ||
      bind(self.socket, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t))) {
    close(self.socket);
    return NULL;
  }
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  start_helper(&self);
  return g_memdup2(&self, sizeof self);
}

char **notify_relay_redirect(const struct notify_relay *self, char **environment) {
  struct sockaddr_un own = {.sun_path = ""};
  if (!self || getsockname(self->socket, (struct sockaddr *)&own, &(socklen_t){sizeof own}))
    return environment;
  own.sun_path[0] = '@';
  return g_environ_setenv(environment, VARIABLE, own.sun_path, TRUE);
}

void notify_relay_set_main(struct notify_relay *self, pid_t id) {
  if (self)
    self->main = id;
}

pid_t notify_relay_main(const struct notify_relay *self) { return self ? self->main : 0; }

int notify_relay_socket(const struct notify_relay *self) { return self ? self->socket : -1; }

void notify_relay_resign(struct notify_relay *self) {
  if (!self)
    return;
  close(self->helper);
  self->helper = -1;
  self->main = 0;
}

// Returns the lines of a process's `cgroup` file, or NULL if the process is gone or hidden.
static char **cgroups_of(pid_t id) {
  g_autofree char *path = g_strdup_printf("/proc/%d/cgroup", id), *text = NULL;
  return g_file_get_contents(path, &text, NULL, NULL) ? g_strsplit(text, "\n", 0) : NULL;
}

// Whether a process is in our cgroup or below it, in each hierarchy. If that cannot be read, the
// result is `if_unknown`.
static bool is_in_service(pid_t id, bool if_unknown) {
  g_auto(GStrv) ours = cgroups_of(getpid()), theirs = cgroups_of(id);
  if (!ours || !theirs)
    return if_unknown;
  for (size_t line = 0; ours[line]; line++) {
    if (!theirs[line] || !g_str_has_prefix(theirs[line], ours[line]))
      return false;
    const char next = theirs[line][strlen(ours[line])];
    if (next && next != '/' && !g_str_has_suffix(ours[line], "/"))
      return false;
  }
  return true;
}

// Returns the process that a message names as the main one, or 0. Since systemd 257, a pidfd can
// take the place of the id.
static pid_t named_main(char **lines, const struct notification *message) {
  guint64 id = 0;
  if (g_strv_contains((const char **)lines, "MAINPIDFD=1") && message->file_count == 1) {
    g_autofree char *path = g_strdup_printf("/proc/self/fdinfo/%d", *message->files);
    char text[MP_STATUS_CAPACITY];
    mp_status_read(AT_FDCWD, path, text);
    return (pid_t)mp_status_number(text, "Pid");
  }
  for (; *lines && !id; lines++)
    if (g_str_has_prefix(*lines, "MAINPID="))
      g_ascii_string_to_unsigned(*lines + strlen("MAINPID="), 10, 2, INT_MAX, &id, NULL);
  return (pid_t)id;
}

// Takes MAINPID= and its variants out of a message, if the tool stands in for the process named.
static void take_main(struct notify_relay *self, struct notification *message) {
  g_auto(GStrv) lines = g_strsplit(message->text, "\n", 0);
  const pid_t named = named_main(lines, message);
  if (!named || named == getpid() ||
      (named != self->main && (message->sender.pid != self->main || !is_in_service(named, false))))
    return;
  self->main = named;
  if (g_strv_contains((const char **)lines, "MAINPIDFD=1"))
    close_files(message);
  *message->text = '\0';
  for (char **line = lines; *line; line++)
    if (**line && !g_str_has_prefix(*line, "MAINPID")) {
      g_strlcat(message->text, *message->text ? "\n" : "", sizeof message->text);
      g_strlcat(message->text, *line, sizeof message->text);
    }
}

// Sends one message on, in the right name.
static void forward(struct notify_relay *self, struct notification *message) {
  const bool is_main = self->main && message->sender.pid == self->main;
  if (!is_main && !is_in_service(message->sender.pid, message->sender.uid == geteuid()))
    return;
  take_main(self, message);
  if (!*message->text || (!is_main && tell_manager(self, message, &message->sender)))
    return;
  if (is_main || !self->main)
    tell_manager(self, message, NULL);
  else if (transmit(self->helper, (struct msghdr){.msg_name = NULL}, message, NULL))
    recv(self->helper, &(char){0}, 1, 0);
}

void notify_relay_forward(struct notify_relay *self) {
  static struct notification message;
  for (int count = 0;
       self && count < MESSAGES_PER_ROUND && receive(self->socket, &message, MSG_DONTWAIT);
       count++) {
    forward(self, &message);
    close_files(&message);
  }
}
