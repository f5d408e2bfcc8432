#include "launch/program.h"

#include "arch/arch.h"
#include "symbolize/elf_file.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { INTERPRETER_LIMIT = 4 }; // The kernel follows no more.

static char *interpreter_of(const char *path) {
  char line[256] = "";
  FILE *file = fopen(path, "re");
  bool is_script = file && fgets(line, sizeof line, file) && g_str_has_prefix(line, "#!");
  if (file)
    fclose(file);
  const char *start = line + 2 + strspn(line + 2, " \t");
  return is_script ? g_strndup(start, strcspn(start, " \t\n")) : NULL;
}

static bool gains_privileges(const char *path) {
  struct stat status;
  return !stat(path, &status) && ((status.st_mode & S_ISUID && status.st_uid != getuid()) ||
                                  (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
                                  (getuid() && getxattr(path, "security.capability", NULL, 0) > 0));
}

static const char *obstacle_in(const char *path) {
  g_autoptr(elf_file) file = elf_file_open(path);
  GElf_Ehdr header;
  GElf_Phdr interpreter;
  if (gains_privileges(path))
    return "setuid, setgid or has capabilities, so the loader would refuse the profiler; run a "
           "copy without them";
  if (!file || !gelf_getehdr(file->elf, &header) || header.e_machine != MP_ELF_MACHINE ||
      gelf_getclass(file->elf) != ELFCLASS64)
    return NULL;
  if (!elf_file_find_header(file, PT_INTERP, &interpreter) && !strstr(path, "/ld-linux") &&
      !strstr(path, "/ld-musl") && !strstr(path, "/ld-2.") && !g_str_has_suffix(path, "/ld.so"))
    return "statically linked, so no profiler can be loaded into it; link it dynamically";
  return NULL;
}

int program_check(const char *name, GError **error) {
  g_autofree char *path = g_find_program_in_path(name);
  if (!path && strchr(name, '/') && g_file_test(name, G_FILE_TEST_EXISTS))
    return FAILURE_WITH(EXIT_CANNOT_RUN, error, "%s: not an executable file", name);
  if (!path)
    return FAILURE_WITH(EXIT_NOT_FOUND, error, "%s: command not found", name);
  for (int level = 0; level < INTERPRETER_LIMIT; level++) {
    char *interpreter = interpreter_of(path);
    if (!interpreter)
      break;
    g_free(path);
    path = interpreter;
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
      return FAILURE_WITH(EXIT_NOT_FOUND, error, "%s: its interpreter %s does not exist%s", name,
                          path, g_str_has_suffix(path, "\r") ? "; save it without CRLF" : "");
  }
  const char *obstacle = obstacle_in(path);
  return obstacle ? FAILURE_WITH(EXIT_CANNOT_RUN, error, "%s: %s", path, obstacle) : 0;
}
