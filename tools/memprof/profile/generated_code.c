#include "profile/generated_code.h"

#include "profile/profile.h"
#include "profile/symbol_table.h"

#include <stdlib.h>

// The symbol table keeps these names as those of one more module.
static const struct module generated_code = {.identity = "generated code"};

const char *generated_frame_name(GHashTable *symbol_table, uint64_t address) {
  const struct naming *naming =
      symbol_table_find(symbol_table, &generated_code, (struct name_key){address, 0});
  return naming ? naming->calls->symbol : NULL;
}

static int compare_with_row(const void *address, const void *row) {
  const uint8_t *at = row;
  const uint64_t found = raw_take(&at, sizeof found);
  return (*(const uint64_t *)address > found) - (*(const uint64_t *)address < found);
}

// The interned name that a raw profile has for an address, or NULL.
static const char *name_in_file(const struct raw_parts *parts, uint64_t address) {
  const struct raw_table *table = &parts->generated_frames;
  const uint8_t *found =
      table->count ? bsearch(&address, table->rows, table->count, table->row_size, compare_with_row)
                   : NULL;
  struct memprof_generated_frame row;
  if (!found)
    return NULL;
  memcpy(&row, found, sizeof row);
  if (row.name >= parts->generated_names.size)
    return NULL;
  const char *text = (const char *)parts->generated_names.start + row.name;
  g_autofree char *name = g_strndup(text, strnlen(text, GENERATED_NAME_LIMIT));
  return g_intern_string(name);
}

uint64_t generated_frame_read(GHashTable *symbol_table, const struct raw_parts *parts,
                              uint64_t address) {
  // Names that collide this often were made to. They stay unnamed, which bounds the search.
  enum { MOST_COLLISIONS = 8 };
  const char *name = name_in_file(parts, address);
  for (uint64_t attempt = 0; name && attempt < MOST_COLLISIONS; attempt++) {
    const uint64_t hash = hash_add(hash_text(attempt, name), 1) >> (64 - MEMPROF_MODULE_TAG_SHIFT);
    const char *known = generated_frame_name(symbol_table, hash);
    if (!known) {
      g_autoptr(GArray) calls = g_array_new(FALSE, FALSE, sizeof(struct named_call));
      g_array_append_vals(calls, &(struct named_call){.symbol = name}, 1);
      symbol_table_add(symbol_table, &generated_code, (struct name_key){hash, 0},
                       MEMPROF_NAMED_BY_SYMBOLS, calls);
    }
    if (!known || known == name)
      return hash;
  }
  return address;
}

void generated_frames_write(GByteArray *chunks, const GArray *frames) {
  g_autoptr(GByteArray) names = g_byte_array_new(), rows = g_byte_array_new();
  const uint64_t words = sizeof(struct memprof_generated_frame) / sizeof words;
  g_byte_array_append(rows, (const uint8_t *)&words, sizeof words);
  struct memprof_generated_frame row = {0, 0};
  const char *previous = NULL; // The frames of one function are neighbours, and share its name.
  FOR_EACH_IN(frames, generated_frame, frame) {
    if (!frame->name)
      continue;
    row.address = frame->address;
    if (frame->name != previous) {
      row.name = names->len;
      g_byte_array_append(names, (const uint8_t *)frame->name, (guint)strlen(frame->name) + 1);
    }
    previous = frame->name;
    g_byte_array_append(rows, (const uint8_t *)&row, sizeof row);
  }
  if (!names->len)
    return;
  append_chunk(chunks, MEMPROF_CHUNK_GENERATED_NAMES, names);
  append_chunk(chunks, MEMPROF_CHUNK_GENERATED_FRAMES, rows);
}
