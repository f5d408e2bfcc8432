#include "support.h"

extern "C" {
#include "format/raw_writer.h"
}

namespace {
const uint64_t frames[2][5] = {{11, 12, 13, 14, 15}, {21, 22, 23, 24, 25}};
const mp_segment segment = {{0x1100, 0x2200, 0x1000, 2, {0xab, 0xcd}}, 0x3100, {}, "/a"};

// Three stacks, of which the middle one is left out. Field n of stack s holds 100 * s + n.
mp_profile_source source_with_buckets(size_t *bucket_count) {
  mp_profile_source source = {&segment, 1, bucket_count, 3};
  source.outline = [](void *count, size_t index, mp_stack_outline *outline) {
    *outline = {7 + index, 5, *static_cast<size_t *>(count)};
    return index != 1;
  };
  source.frames = [](void *, size_t index, size_t) { return &frames[index / 2][0]; };
  source.figures = [](void *, size_t index, mp_mib *mib, memprof_context *context) {
    uint64_t value = 100 * index;
#define FILL(name, ...) mib->name = ++value;
    MEMPROF_MEM_INFO_BLOCK_FIELDS(FILL)
    mib->max_size = index ? uint64_t(1) << 32 : mib->max_size;
    *context = {};
  };
  source.bucket = [](void *, size_t, size_t bucket) -> uint64_t { return 5000 * bucket; };
  return source;
}

std::string written(unsigned version, size_t bucket_count = 0, const memprof_run *run = nullptr) {
  StringSink out;
  mp_profile_source source = source_with_buckets(&bucket_count);
  source.run = run;
  EXPECT_EQ(mp_raw_write(&out.sink, &source, version), 0);
  return out.text;
}

std::string number(uint64_t value, size_t width = 8) {
  std::string bytes;
  for (; width--; value >>= 8)
    bytes += char(value);
  return bytes;
}

std::string words(const std::vector<uint64_t> &values) {
  std::string bytes;
  for (uint64_t value : values)
    bytes += number(value);
  return bytes;
}
} // namespace

TEST(RawWriter, Version3ByteByByte) {
  std::string expected = "\x81rforpm\xff" + words({3, 528, 48, 120, 408});
  expected += words({1, 0x1100, 0x2200, 0x1000, 2, 0xcdab, 0, 0, 0}) + number(2);
  for (uint64_t stack : {0, 2}) {
    expected += number(7 + stack);
    uint64_t value = 100 * stack;
    for (size_t width : {4, 8, 8, 8, 8, 4, 4, 4, 4, 8, 4, 4, 4, 4, 4, 4, 4, 4, 8, 8, 4, 4, 8, 4, 4})
      expected += number(++value == 207 ? UINT32_MAX : value, width);
  }
  expected += words({2, 7, 5, 11, 12, 13, 14, 15, 9, 5, 21, 22, 23, 24, 25});
  EXPECT_EQ(written(3), expected);
}

TEST(RawWriter, Version2HasPagesAndFileOffsets) {
  EXPECT_EQ(written(2).substr(32, 80), words({112, 400, 1, 0x1000, 0x3000, 0x3000, 0, 0, 0, 0}));
}

TEST(RawWriter, BucketsFollowTheirBlock) {
  const size_t at = 128 + 8 + 132;
  EXPECT_EQ(written(4, 2).substr(at, 36), number(2, 4) + words({0, 0, 5000, 9}));
  EXPECT_EQ(written(5, 2).substr(at + 12, 12),
            number(0, 2) + number(1 << 12 | 2500, 2) + number(9));
}

TEST(RawWriter, SizesAddUp) {
  const memprof_run run = {};
  for (unsigned version = 2; version <= 5; version++) {
    for (size_t buckets = 0; buckets < 4; buckets++) {
      std::string bytes = written(version, buckets, &run);
      EXPECT_EQ(bytes.substr(16, 8), number(bytes.size()));
      EXPECT_EQ(bytes.find("mprof-xt") % 8, 0u);
    }
  }
}

TEST(RawWriter, StopsDeliveringAtTheFirstError) {
  StringSink out;
  out.sink.deliver = [](void *text, const char *, size_t) {
    *static_cast<std::string *>(text) += "x";
    return ENOSPC;
  };
  size_t none = 0;
  mp_profile_source source = source_with_buckets(&none);
  EXPECT_EQ(mp_raw_write(&out.sink, &source, 3), ENOSPC);
  EXPECT_EQ(out.text, "x");
}
