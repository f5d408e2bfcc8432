// Finds the changes that would make a struct smaller: another order of its fields, or dropping a
// field that has one value in nearly every object.
//
// It takes two passes over the blocks. The first runs a Boyer-Moore majority vote for each field,
// and the second counts the objects with the winning value. A field that has one value in 95% of
// the objects is always found, and one below 90% never.
//
// Limits:    a struct's first 64 fields are examined, with those of its bases. A member that is
//            itself a struct counts as one field.
#pragma once

#include "waste/examined_block.h"

enum { MOST_FIELDS = 64, MOST_SHRINKINGS = MOST_FIELDS + 2 };

// One change to a struct, and its effect on one block.
struct shrinking {
  enum memprof_waste_kind kind;
  const char *type, *detail; // As in memprof_waste.
  bool is_empty;
  uint64_t bytes;        // By how much the block would shrink.
  uint64_t count, total; // Objects.
};

// The changes for one block.
struct shrinkings {
  size_t count;
  uint64_t joint_bytes; // By how much the block would shrink with all of them.
  struct shrinking list[MOST_SHRINKINGS];
};

struct field_votes;

struct field_votes *field_votes_new(void);
void field_votes_free(struct field_votes *votes);

// The first pass, for one block.
void field_votes_add(struct field_votes *votes, struct content_reader *reader,
                     const struct examined_block *block);

// The second pass, for one block.
void find_shrinkings(struct field_votes *votes, struct content_reader *reader,
                     const struct examined_block *block, struct shrinkings *found);
