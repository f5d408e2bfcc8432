#include "profile/leak_context.h"

// The number of the text in the model, which adds it if it is new.
static uint32_t add_text(struct profile *profile, const char *text) {
  if (!*text)
    return 0;
  void *number = g_hash_table_lookup(profile->suppression_numbers, text);
  if (!number) {
    char *copy = g_strdup(text);
    g_ptr_array_add(profile->suppression_texts, copy);
    number = GUINT_TO_POINTER(profile->suppression_texts->len);
    g_hash_table_insert(profile->suppression_numbers, copy, number);
  }
  return GPOINTER_TO_UINT(number);
}

GArray *leak_context_read(struct profile *profile, const struct raw_parts *parts,
                          struct address_map *addresses) {
  for (size_t index = 0; index < parts->allocating_calls.count; index++) {
    const struct memprof_allocating_call row =
        RAW_ROW(&parts->allocating_calls, struct memprof_allocating_call, index);
    if (row.function < MEMPROF_ALLOCATION_FUNCTION_COUNT)
      g_hash_table_insert(profile->allocating_calls,
                          GUINT_TO_POINTER(address_map_frame(addresses, row.frame)),
                          GUINT_TO_POINTER(row.function));
  }
  GArray *numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  for (size_t at = 0; at < parts->suppressions.size;) {
    const char *text = (const char *)parts->suppressions.start + at;
    const uint32_t number = add_text(profile, text);
    g_array_append_val(numbers, number);
    at += strlen(text) + 1;
  }
  return numbers;
}
