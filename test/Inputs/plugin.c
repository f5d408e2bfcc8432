#include "expect.h"

void plugin(void) { BLIP(SIZE); }
