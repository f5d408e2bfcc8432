#include "support.h"

#include <glib.h>

extern "C" {
#include "support/text.h"
#include "symbolize/names.h"
}

TEST(Names, AreShortened) {
  for (const auto &[symbol, expected] : std::map<std::string, std::string>{
           {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector<>::push_back"},
           {"_ZN12_GLOBAL__N_14makeB5cxx11Ei", "make"},
           {"_ZZ4mainENK3$_0clEv", "main::$_0::operator()"},
           {"_ZN1AIiElsEi", "A<>::operator<<"},
           {"_ZN1AIiEptEv", "A<>::operator->"},
           {"_ZN1AISt6vectorIiEE4makeIS0_IcETnNSt9enable_ifIXsrT_5valueEiE4typeELi0EEEvv",
            "A<>::make<>"},
           {"_Z4makeIiQ8IntegralIT_EEvS1_", "make<>"},
           {"_Z4makeI2000" + std::string(2000, 'I') + "Evv", "make<>"},
           {"_ZN41_$LT$app..Loader$u20$as$u20$app..Load$GT$4load17h0123456789abcdefE.llvm.7",
            "<app::Loader as app::Load>::load"},
           {"_Znam", "operator new[]"},
           {"_Z4worki.constprop.0", "work"},
           {"fopen@@GLIBC_2.2.5", "fopen"},
           {"plain(not) <mangled>", "plain(not) <mangled>"}}) {
    g_autofree char *name = short_name(symbol.c_str());
    EXPECT_EQ(name, expected);
  }
}

TEST(Names, AreBounded) {
  std::string symbol = "_Z1f1AIiiE";
  for (char earlier : std::string("0123456789ABCDEFGHIJKLMNOPQRSTU"))
    symbol += std::string("S_IS") + earlier + "_S" + earlier + "_E";
  g_autofree char *name = short_name(symbol.c_str()), *signature = full_name(symbol.c_str());
  EXPECT_STREQ(name, "f");
  EXPECT_EQ(signature, symbol);
}

TEST(Names, ArePrintable) {
  EXPECT_STREQ(printable_interned("a\n\033[é\xff"), "a\\x0a\\x1b[é\uFFFD");
}
