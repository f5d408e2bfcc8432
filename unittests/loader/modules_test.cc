#include "support.h"

#include <dlfcn.h>

extern "C" {
#include "loader/modules.h"
}

static mp_arena arena;

TEST(Modules, TheProgramComesFirst) {
  mp_modules_start(&arena);
  mp_segment segment;
  for (size_t index = 0; !mp_module_segment(mp_modules_first(), index, &segment); index++)
    ASSERT_LT(index + 1, mp_modules_first()->header_count);
  EXPECT_THAT(segment.path, testing::EndsWith("/common_tests"));
  EXPECT_GT(segment.raw.build_id_size, 0u);
  EXPECT_TRUE(segment.raw.start <= uintptr_t(&mp_modules_start) &&
              uintptr_t(&mp_modules_start) < segment.raw.end);
  EXPECT_EQ(mp_module_at(uintptr_t(&segment), &arena), nullptr);
}

TEST(Modules, AnUnloadedModuleKeepsItsFrames) {
  mp_modules_start(&arena);
  void *library = dlopen("libz.so.1", RTLD_NOW);
  auto address = uintptr_t(dlsym(library, "crc32"));
  const mp_module *module = mp_module_at(address, &arena);
  ASSERT_NE(module, nullptr);
  dlclose(library);
  EXPECT_TRUE(mp_modules_note_loader_free(library));
  EXPECT_FALSE(mp_modules_note_loader_free(library));
  EXPECT_EQ(mp_module_of_frame(address), module);
  EXPECT_THAT(module->path, testing::HasSubstr("libz.so"));
}
