#include "hints/profdata.h"

#include "arch/arch.h"
#include "profile/writer.h"

#include <elf.h>
#include <glib/gstdio.h>
#include <stdlib.h>
#include <unistd.h>

// llvm-profdata accepts only x86 binaries, although it reads only their headers and debug
// information. For any other binary, this writes a copy whose header claims x86.
static bool disguise_if_needed(const char *binary, const char *copy, bool *is_disguised,
                               GError **error) {
  const Elf64_Half wanted = MP_MACHINE_FOR_LLVM;
  g_autoptr(GMappedFile) file = g_mapped_file_new(binary, FALSE, error);
  if (!file)
    return false;
  const size_t size = g_mapped_file_get_length(file);
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)g_mapped_file_get_contents(file);
  if (!(*is_disguised = size >= sizeof *header && header->e_machine != wanted))
    return true;
  g_autofree Elf64_Ehdr *changed = g_memdup2(header, size);
  changed->e_machine = wanted;
  return g_file_set_contents(copy, (const char *)changed, (gssize)size, error);
}

bool run_indexer(const char *indexer, const char *binary, GBytes *raw, const char *index,
                 GError **error) {
  g_autofree char *input = g_strdup_printf("%s.%08x.profraw", index, g_random_int()),
                  *output = g_strconcat(input, ".part", NULL), *complaint = NULL,
                  *copy = g_strconcat(input, ".binary", NULL);
  bool is_disguised = false;
  if (binary && !disguise_if_needed(binary, copy, &is_disguised, error))
    return false;
  const char *words[] = {indexer,
                         "merge",
                         input,
                         "-o",
                         output,
                         binary ? "--profiled-binary" : NULL,
                         is_disguised ? copy : binary,
                         NULL};
  int status = 0;
  bool done = g_file_set_contents(input, g_bytes_get_data(raw, NULL), (gssize)g_bytes_get_size(raw),
                                  error) &&
              g_spawn_sync(NULL, (char **)words, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL,
                           &complaint, &status, error);
  if (done && (status || g_rename(output, index)))
    done = FAILURE(error, "%s failed on %s, which must have its debug information: %s", indexer,
                   binary ?: "the binary", g_strdelimit(g_strstrip(complaint), "\n", ' '));
  unlink(input);
  unlink(copy);
  unlink(output);
  return done;
}

char *show_index(const char *indexer, const char *index, GError **error) {
  const char *words[] = {indexer, "show", "--memory", index, NULL};
  g_autofree char *shown = NULL, *complaint = NULL;
  int status;
  if (!g_spawn_sync(NULL, (char **)words, NULL, 0, NULL, NULL, &shown, &complaint, &status, error))
    return NULL;
  return !status ? g_steal_pointer(&shown)
                 : FAILURE_WITH(NULL, error, "%s cannot show its own index: %s", indexer,
                                g_strdelimit(g_strstrip(complaint), "\n", ' '));
}

GBytes *stretched_profile(struct profile *profile, unsigned stretch, GError **error) {
  for (size_t number = 0; number < profile->stacks->len; number++) {
    struct measures measures = measure_table_get(&profile->measures, number);
    measures.mib.total_lifetime = MIN(measures.mib.total_lifetime, UINT64_MAX / stretch) * stretch;
    measure_table_set(&profile->measures, number, &measures);
  }
  char *bytes = NULL;
  size_t size = 0;
  FILE *stream = open_memstream(&bytes, &size);
  const bool written = stream && profile_write(stream, profile, NULL, error);
  if (stream && !fclose(stream) && written)
    return g_bytes_new_with_free_func(bytes, size, free, bytes);
  free(bytes);
  return *error ? NULL : FAILURE_WITH(NULL, error, "no memory is left to merge the profiles");
}
