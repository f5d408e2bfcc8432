// The most frames that either runtime records for one stack.
#pragma once

enum { MP_DEPTH_LIMIT = 255 };
