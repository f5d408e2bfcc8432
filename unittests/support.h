// Include this first: it brings in what the C headers need before they are wrapped in extern "C".
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <vector>

extern "C" {
#include "format/sink.h"
}

// A sink with a very small buffer, whose bytes end up in `text`.
struct StringSink {
  std::string text;
  char buffer[13];
  mp_sink sink{[](void *destination, const char *bytes, size_t size) {
                 static_cast<std::string *>(destination)->append(bytes, size);
                 return 0;
               },
               &text, buffer, sizeof buffer};
};
