#include "reach/root_names.h"

#include "ledger/reading.h"
#include "loader/modules.h"

enum { GLOBALS_APART = 64 };

struct name {
  enum memprof_holder_kind kind;
  uint32_t subject;
  const struct mp_module *module; // This and the next are for a global.
  struct mp_range range;
};

static struct name *name_at(const struct mp_root_names *names, uint32_t number) {
  return (struct name *)names->names.items + number - 1;
}

static uint32_t add_name(struct mp_root_names *names, struct name name) {
  MP_LIST_APPEND(&names->names, struct name, name.kind, name.subject, name.module, name.range);
  return (names->has_failed |= names->names.has_failed) ? 0 : (uint32_t)names->names.count;
}

// The list of modules outlasts this, and so must its memory.
static const struct mp_module *module_at(struct mp_root_names *names, uintptr_t address) {
  static struct mp_arena arena;
  if (!names->last_module || !mp_range_holds(names->last_module->extent, address))
    names->last_module = mp_module_at(address, &arena);
  return names->last_module;
}

static uint32_t name_global(struct mp_root_names *names, const struct mp_module *module,
                            uintptr_t source, struct mp_label *label) {
  struct name *last = label->last_global ? name_at(names, label->last_global) : NULL;
  label->globals = last && last->module == module ? label->globals + 1 : 0;
  if (last && label->globals > GLOBALS_APART)
    last->range.size = source + sizeof source - last->range.start;
  else
    label->last_global =
        add_name(names, (struct name){MEMPROF_HOLDER_GLOBAL, 0, module, {source, sizeof source}});
  return label->last_global;
}

uint32_t mp_root_names_find(struct mp_root_names *names, const struct mp_root *root,
                            uintptr_t source, struct mp_label *label) {
  const bool is_global = root->kind == MEMPROF_HOLDER_GLOBAL;
  const struct mp_module *module = is_global ? module_at(names, source) : NULL;
  if (module)
    return name_global(names, module, source, label);
  const struct name name = {.kind = is_global ? MEMPROF_HOLDER_OTHER : root->kind,
                            .subject = is_global ? 0 : root->subject};
  uint64_t *number = mp_word_map_add(&names->by_subject, (uint64_t)name.kind << 32 | name.subject,
                                     0, &names->arena);
  names->has_failed |= !number;
  return number ? (uint32_t)(*number = *number ?: add_name(names, name)) : 0;
}

// 0 for a module without code.
static uint64_t frame_in(const struct mp_module *module) {
  struct mp_segment segment;
  for (size_t index = 0; index < module->header_count; index++)
    if (mp_module_segment(module, index, &segment))
      return segment.raw.start;
  return 0;
}

void mp_root_names_describe(struct mp_root_names *names, uint32_t number,
                            struct memprof_holder *retainer) {
  const struct name *name = name_at(names, number);
  struct mp_ledger *ledger = names->ledger;
  retainer->kind = name->kind;
  if (name->module) {
    mp_ledger_list_modules(ledger, &ledger->live_scan_buffer);
    retainer->subject = frame_in(name->module);
    retainer->detail = name->range.start - name->module->bias;
    retainer->bytes = name->range.size;
  } else if (name->kind == MEMPROF_HOLDER_MAPPING && name->subject) {
    const struct mp_mapper *mapper = mp_ledger_at(&ledger->view, name->subject);
    retainer->subject = mp_stack_entry_innermost_frame(&ledger->view, mapper->entry);
  } else if (name->kind == MEMPROF_HOLDER_THREAD || name->kind == MEMPROF_HOLDER_THREAD_LOCAL) {
    char text[MP_THREAD_NAME_SIZE];
    mp_threads_read_name(names->threads, (int)name->subject, text, sizeof text);
    retainer->subject = *text ? mp_ledger_name_thread(ledger, text) : MP_OTHER_THREADS;
  }
}

void mp_root_names_drop(struct mp_root_names *names) {
  mp_list_drop(&names->names);
  mp_arena_drop(&names->arena);
}
