#include "typing/scan_typing.h"

#include "image/module_file.h"
#include "profile/inspection_chunks.h"
#include "profile/retainer_fields.h"
#include "profile/type_table.h"
#include "symbolize/debug_files.h"
#include "typing/siblings.h"

struct job {
  const struct scan_typing *typing;
  struct typed_heap *heap;
  struct type_tally *tallies; // By label, which is the id of a stack.
  uint32_t *refuted;          // By label: the blocks that do not have their stack's type.
  size_t label_count;
};

// A module_opener for a live_image.
static struct located open_live_module(void *live, const struct image_module *module) {
  uint64_t bias;
  struct elf_file *binary = open_module(live, module, &bias);
  return (struct located){binary, binary ? debug_file_of(binary) : NULL, NULL};
}

// Implements `after_read` of live_scan.
static void type_blocks(void *context, struct recorded_scan *recorded) {
  struct job *job = context;
  struct heap_scan *scan = &recorded->scan;
  const struct heap_graph *graph = &scan->graph;
  if (scan->outcome != MEMPROF_MARKING_DONE || !graph->counted)
    return;
  job->label_count = (size_t)graph->last_label + 1;
  if (!(job->tallies = g_try_new0(struct type_tally, job->label_count)) ||
      !(job->refuted = g_try_new0(uint32_t, job->label_count)))
    return;
  job->heap =
      typed_heap_new(&(struct typing_input){job->typing->typer, scan, &recorded->threads,
                                            &recorded->registers, 0, recorded_frames, recorded});
  for (size_t block = 0; block < graph->nodes.count; block++) {
    const uint32_t label = graph_node_at(graph, block).label;
    type_tally_add(&job->tallies[label], typed_heap_block(job->heap, block).type);
    job->refuted[label] += typed_heap_refutes_stack(job->heap, block);
  }
  scan->keeps_node_rows = true;
  if (job->typing->while_readable)
    job->typing->while_readable(job->typing->context, job->heap, scan);
}

// Appends a row for each stack whose blocks have one type, or are known to have several or not
// the stack's. A few elements of real arrays look like headers by chance, so most blocks must.
static void append_stack_types(const struct job *job, GString *chunks) {
  g_autoptr(type_table) table = type_table_new();
  g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct memprof_label));
  for (size_t label = 1; label < job->label_count; label++) {
    const struct type_tally *tally = &job->tallies[label];
    const bool is_refuted = job->refuted[label] > tally->blocks / 2;
    const struct memprof_label row = {
        label, type_table_number(table, is_refuted ? NULL : type_tally_result(tally)),
        .blocks = tally->blocks};
    if (row.type || is_refuted || (tally->typed_blocks && !tally->type))
      g_array_append_val(rows, row);
  }
  if (!rows->len)
    return;
  g_autoptr(GByteArray) encoded = type_table_encode(table);
  add_chunk(chunks, MEMPROF_CHUNK_TYPE_TABLE, 0, encoded->data, encoded->len);
  add_chunk(chunks, MEMPROF_CHUNK_LABELS, sizeof(struct memprof_label), rows->data,
            rows->len * sizeof(struct memprof_label));
}

static void append_fields(const struct job *job, const struct heap_scan *scan, GString *chunks) {
  g_autofree const char **fields = typed_heap_credit_fields(job->heap, scan);
  const struct mp_scan_row *rows = scan->rows.items;
  size_t count = 0;
  for (size_t index = 0; index < scan->rows.count; index++)
    if (rows[index].retainer.kind > MEMPROF_HOLDER_LOST_WITH)
      fields[count++] = fields[index];
  retainer_fields_write(chunks, fields, count);
}

void scan_typing_run(const struct scan_typing *typing, struct live_scan *scan, GString *chunks) {
  struct job job = {.typing = typing};
  typer_load(typing->typer, &scan->live->image, open_live_module, scan->live);
  scan->after_read = type_blocks;
  scan->reader = &job;
  live_scan_run(scan);
  scan->after_read = NULL;
  scan->reader = NULL;
  if (job.heap && scan->recorded.scan.outcome == MEMPROF_MARKING_DONE) {
    append_stack_types(&job, chunks);
    append_fields(&job, &scan->recorded.scan, chunks);
    if (typing->after_analysis)
      typing->after_analysis(typing->context, job.heap);
  }
  g_clear_pointer(&job.heap, typed_heap_free);
  g_free(job.tallies);
  g_free(job.refuted);
}
