#include "support.h"

#include <dlfcn.h>
#include <link.h>

extern "C" {
#include "loader/loaded_objects.h"
}

static const link_map *by_the_loader(const void *address) {
  Dl_info information;
  void *map = nullptr;
  return dladdr1(address, &information, &map, RTLD_DL_LINKMAP) ? static_cast<link_map *>(map)
                                                               : nullptr;
}

TEST(LoadedObjects, TheSearchAgreesWithTheLoader) {
  void *library = dlopen("libz.so.1", RTLD_NOW), *function = dlsym(library, "crc32");
  ASSERT_NE(function, nullptr);
  for (const void *address : {function, (void *)by_the_loader, dlsym(RTLD_DEFAULT, "_rtld_global"),
                              dlsym(RTLD_DEFAULT, "fcntl64"), (void *)&library}) {
    EXPECT_EQ(mp_loaded_object_search(address).map, by_the_loader(address)) << address;
    EXPECT_EQ(mp_loaded_object_at(address).map, by_the_loader(address)) << address;
  }
  dlclose(library);
  EXPECT_EQ(mp_loaded_object_search(function).map, nullptr);
}

// dl_iterate_phdr() holds the lock on the list while it calls back.
TEST(LoadedObjects, TheSearchTakesNoLock) {
  EXPECT_TRUE(dl_iterate_phdr(
      [](dl_phdr_info *, size_t, void *) {
        int is_found = 0;
        std::thread([&] {
          is_found = !!mp_loaded_object_search((void *)by_the_loader).map;
        }).join();
        return is_found;
      },
      nullptr));
}
