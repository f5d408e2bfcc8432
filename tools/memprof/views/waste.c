#include "views/waste.h"

#include "views/json_parts.h"

// Names the blocks, as "std::string in Order::customer".
static char *subject_of(const struct waste *waste) {
  return g_strdup_printf("%s%s%s", waste->type ?: "blocks of unknown type",
                         waste->owner ? " in " : "", waste->owner ?: "");
}

// Appends what is wasted and what to change.
static void append_advice(GString *text, const struct finding *finding) {
  const struct waste *waste = &finding->waste;
  g_autofree char *subject = subject_of(waste);
  const struct words count = count_in_words(waste->count), total = count_in_words(waste->total);
  const char *detail = waste->detail ?: "?";
  const bool is_plural = strchr(detail, ',');
  if (finding->kind == FINDING_DUPLICATES && waste->detail)
    g_string_append_printf(text, "duplicates: %s %s equal one in %s. Refer to that one instead.",
                           count.text, subject, detail);
  else if (finding->kind == FINDING_DUPLICATES)
    g_string_append_printf(text,
                           "duplicates: %s of %s %s are copies of another. Share or intern them.",
                           count.text, total.text, subject);
  else if (finding->kind == FINDING_UNUSED_CAPACITY)
    g_string_append_printf(
        text, "unused capacity: %s of %s %s %s room to spare. Reserve the exact size, or call %s.",
        count.text, total.text, subject, waste->count == 1 ? "has" : "have",
        waste->type && g_str_has_prefix(waste->type, "std::unordered_") ? "rehash(0)"
                                                                        : "shrink_to_fit()");
  else if (finding->kind == FINDING_PADDING)
    g_string_append_printf(text, "padding: %s %s have holes. Order the fields: %s.", count.text,
                           subject, detail);
  else if (finding->kind == FINDING_CONSTANT_FIELD)
    g_string_append_printf(
        text, "%s: %s %s %s in %s of %s %s. Remove %s, or keep %s outside the object.",
        is_plural ? "constant fields" : "a constant field", detail, is_plural ? "are" : "is",
        waste->flags & MEMPROF_WASTE_IS_EMPTY ? "zero or empty" : "the same", count.text,
        total.text, subject, is_plural ? "them" : "it", is_plural ? "them" : "it");
  else
    g_string_append_printf(
        text,
        "the allocator's overhead on small blocks: %s %s. Put them in an array or a pool, "
        "which lowers the RSS and not the heap's size.",
        count.text, subject);
}

char *describe_waste(const struct analysis *analysis, const struct finding *finding) {
  const struct waste *waste = &finding->waste;
  GString *text = g_string_new(NULL);
  // Without an inspection, the overhead on blocks of varying sizes is a lower bound.
  const bool is_least =
      !analysis->profile->inspection.waste || waste->flags & MEMPROF_WASTE_UNROUNDED;
  g_string_printf(text, "%s%s in ",
                  !is_least      ? ""
                  : waste->flags ? "About "
                                 : "At least ",
                  bytes_in_words(waste->bytes).text);
  append_advice(text, finding);
  if (finding->site_bytes < waste->bytes && !analysis_call(analysis, finding->site->call)->is_label)
    g_string_append_printf(text, " %s of it is of other sites or owners.",
                           bytes_in_words(waste->bytes - finding->site_bytes).text);
  if (waste->overlap == waste->bytes)
    g_string_append(text, " Other findings may count all of it too.");
  else if (waste->overlap)
    g_string_append_printf(text, " Other findings may count %s of it too.",
                           bytes_in_words(waste->overlap).text);
  return g_string_free(text, FALSE);
}

void json_add_waste(json_t *object, const struct finding *finding) {
  const struct waste *waste = &finding->waste;
  static const char *const details[MEMPROF_WASTE_SMALL_BLOCKS + 1] = {
      [MEMPROF_WASTE_DUPLICATES] = "copies_of",
      [MEMPROF_WASTE_PADDING] = "order",
      [MEMPROF_WASTE_CONSTANT_FIELD] = "field"};
  if (!is_waste(finding))
    return;
  json_object_update_new(
      object, json_pack("{so so ss? ss? so so}", "bytes", json_amount(waste->bytes), "overlap",
                        json_amount(waste->overlap), "type", waste->type, "owner", waste->owner,
                        "count", json_amount(waste->count), "examined", json_amount(waste->total)));
  if (details[waste->kind])
    json_object_set_new(object, details[waste->kind],
                        waste->detail ? json_string(waste->detail) : json_null());
}

void note_missing_waste(GPtrArray *notes, const struct profile *profile) {
  const GArray *rows = profile->inspection.waste;
  bool is_incomplete = false;
  for (size_t index = 0; rows && index < rows->len; index++)
    is_incomplete |= g_array_index(rows, struct waste, index).flags & MEMPROF_WASTE_INCOMPLETE;
  if (is_incomplete)
    ADD_TEXT(notes, "%s",
             "Findings of waste are missing: an inspection ran out of room, in memory or in "
             "TMPDIR, or could not read the blocks.");
}
