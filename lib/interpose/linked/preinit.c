// Starts the runtime before any constructor. Only an executable may have this section.

void __memprof_preinit(void);

__attribute__((section(".preinit_array"),
               used)) static void (*const start)(void) = __memprof_preinit;
