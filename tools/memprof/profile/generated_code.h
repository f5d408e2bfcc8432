// The names of frames in generated code, such as a JIT compiler's, which is in no module.
//
// The address of such a frame means nothing outside its process: another process, or a later run,
// has other code there. So the model gives a named frame an address that is a hash of its name. A
// function is then the same frame in every process and every profile.
//
// Terms:     model: the profiles in memory, summed by call stack (profile/profile.h).
// Invariant: in one symbol table, different names have different addresses.
#pragma once

#include "profile/raw_parts.h"

// Bytes. A longer name is cut. Real ones are a function's signature or the path of a script.
enum { GENERATED_NAME_LIMIT = 1024 };

// Returns the model's address for a raw profile's frame that is in no module, and adds its name to
// `symbol_table`. A frame without a name keeps its address.
uint64_t generated_frame_read(GHashTable *symbol_table, const struct raw_parts *parts,
                              uint64_t address);

// The interned name of the model's frame at `address`, as its runtime wrote it, or NULL.
const char *generated_frame_name(GHashTable *symbol_table, uint64_t address);

// A frame that is about to be written. `name` is interned, or NULL if it is unknown.
struct generated_frame {
  uint64_t address;
  const char *name;
};

// Appends the chunks for a GArray of generated_frame, which is sorted by address.
void generated_frames_write(GByteArray *chunks, const GArray *frames);
