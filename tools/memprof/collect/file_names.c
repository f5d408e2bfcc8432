#include "collect/file_names.h"

#include "os/files.h"
#include "protocol/option_parser.h"

#include <glib.h>

static void ignore(const char *name, const char *origin) { (void)name, (void)origin; }

struct file_names file_names_from_options(const char *options) {
  static const struct mp_option table[] = {
      {"log_suffix", MP_OPTION_KIND_text, offsetof(struct file_names, suffix), 0, 0},
      {"log_exe_name", MP_OPTION_KIND_flag, offsetof(struct file_names, has_program_name), 0, 0}};
  static struct mp_arena arena;
  struct file_names names = {NULL, false};
  struct mp_option_parser parser = {.options = table,
                                    .option_count = G_N_ELEMENTS(table),
                                    .values = &names,
                                    .arena = &arena,
                                    .unknown = ignore,
                                    .read_file = mp_file_read};
  mp_options_parse(&parser, options ?: "", "MEMPROF_OPTIONS");
  return names;
}

char *file_names_prefix(const struct file_names *names, const char infix[NAME_MAX + 1]) {
  g_autofree char *text = g_strndup(infix, names->has_program_name ? NAME_MAX : 0);
  for (char *at = text; *at; at++)
    if (*at == '/' || g_ascii_iscntrl(*at))
      *at = '_';
  return g_strconcat(PROFILE_PREFIX, *text && *text != '.' ? "." : "", text, NULL);
}
