#include "support.h"

#include <glib.h>

extern "C" {
#include "analysis/compare/budget.h"
}

static std::string read_budgets(const std::string &text) {
  g_autoptr(GArray) budgets = budgets_new();
  g_autoptr(GError) error = nullptr;
  if (!budgets_add_text(budgets, text.data(), text.size(), &error))
    return error->message;
  std::string result;
  for (size_t index = 0; index < budgets->len; index++) {
    const budget &each = g_array_index(budgets, budget, index);
    result += std::string(metrics[each.metric].name) + "|" + (each.function ?: "") + "|" +
              std::to_string(budget_limit(&each, 1000)) + ";";
  }
  return result;
}

TEST(Budget, Forms) {
  EXPECT_EQ(read_budgets(
                "peak <= 1 KiB\rLEAKED=+5\r\n\n allocations\tin  A::operator<= <= + 2.5 % # why"),
            "peak||1024;leaked||1005;allocations|A::operator<=|1025;");
  EXPECT_EQ(read_budgets("bytes in {lambda()#1} = 0"), "bytes|{lambda()#1}|0;");
}

TEST(Budget, MistakesNameTheLine) {
  for (std::string line : {"peak", "peak 5", "peak of f <= 5", "size <= 5", "peak <= 10%",
                           "peak >= 5", "peak <= +nan%", "peak in <= 5", "allocations <= 5MiB"})
    EXPECT_THAT(read_budgets("\r\n" + line), testing::StartsWith("line 2: ")) << line;
}
