#include "support.h"

extern "C" {
#include "format/mem_info_block.h"
}

TEST(MemInfoBlock, FileSizes) {
  EXPECT_EQ(mp_mib_file_size(1), 100u);
  EXPECT_EQ(mp_mib_file_size(3), 132u);
  EXPECT_EQ(mp_mib_file_size(5), 144u);
}

TEST(MemInfoBlock, ShortBuckets) {
  EXPECT_EQ(mp_bucket_encode(4095), 4095);
  EXPECT_EQ(mp_bucket_encode(4097), 1 << 12 | 2049);
  EXPECT_EQ(mp_bucket_decode(mp_bucket_encode(UINT64_MAX)), uint64_t(4095) << 15);
}
