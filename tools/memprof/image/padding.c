#include "image/padding.h"

#include "image/module_file.h"
#include "os/call_table.h"
#include "os/interruption.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

uint64_t padding_find(const struct live_image *live, const struct image_module *module,
                      size_t size) {
  uint64_t bias;
  GElf_Phdr header;
  g_autoptr(elf_file) file = open_module(live, module, &bias);
  for (int index = 0; file && gelf_getphdr(file->elf, index, &header); index++) {
    const uint64_t end = bias + header.p_vaddr + header.p_memsz;
    if (header.p_type == PT_LOAD && header.p_flags == (PF_R | PF_X) &&
        mp_round_up(end, MP_PAGE_SIZE) - end >= size)
      return mp_round_up(end, MP_PAGE_SIZE) - size;
  }
  return 0;
}

// A shadow stack forbids the finishing code's return. That code also continues a vectored call with
// a plain one, which a seccomp filter may forbid, unless it is a filter that we run under too.
static bool may_run_finishing_code(const struct live_image *live, const struct mp_tracee *tracee) {
  char status[MP_STATUS_CAPACITY];
  mp_stopper_read_status(&live->stopper, tracee->id, status);
  const uint64_t filters = mp_status_number(status, "Seccomp_filters");
  return *status && !strstr(status, "\nx86_Thread_features:\tshstk") &&
         (mp_call_traits(tracee->found.call.number).size || !mp_status_number(status, "Seccomp") ||
          (filters && filters == mp_process_status("Seccomp_filters")));
}

// Whether the module stays loaded as long as the process runs.
static bool is_lasting(const struct process_image *image, const struct image_module *module) {
  const char *name = strrchr(module->path, '/') ?: "";
  return module == image->program || g_str_has_prefix(name, "/libc.so") ||
         g_str_has_prefix(name, "/libc-2.") || g_str_has_prefix(name, "/ld-");
}

// The image is open only for reading. Reading it first shows that the process has not called exec.
static bool write_code(const struct live_image *live, uint64_t address, size_t size) {
  const int memory = openat(live->folder, "mem", O_WRONLY | O_CLOEXEC);
  if (memory < 0)
    return false;
  const bool is_written = image_read(&live->image, address, &(char){0}, 1) &&
                          pwrite(memory, mp_finishing_code, size, (off_t)address) == (ssize_t)size;
  close(memory);
  return is_written;
}

uint64_t padding_supply_finishing_code(const struct live_image *live,
                                       const struct mp_tracee *tracee) {
  const struct mp_system_call *call = &tracee->found.call;
  const size_t size = (uintptr_t)mp_finishing_code_end - (uintptr_t)mp_finishing_code;
  if (!(mp_call_traits(call->number).properties & MP_FINISH) || call->result <= 0 ||
      !mp_interruption_has_harmed(call) || !may_run_finishing_code(live, tracee))
    return 0;
  FOR_EACH_MODULE(module, &live->image) {
    const uint64_t room = is_lasting(&live->image, module) ? padding_find(live, module, size) : 0;
    if (room && write_code(live, room, size))
      return room;
  }
  return 0;
}
