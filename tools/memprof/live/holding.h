// One image of one process while the tool holds its ledger: its requests, its timed snapshots, and
// its profile when it has ended.
//
// Ownership: one thread, apart from the three flags, which another sets before it rings.
// Invariant: it writes only into its folder, under a name that begins with the prefix, and replaces
//            no file but its own.
#pragma once

#include "live/held_ledger.h"
#include "live/outside.h"
#include "live/recording.h"
#include "live/roll.h"

struct holding {
  struct held_ledger ledger;
  struct outside outside;
  struct roll *roll;
  int folder;
  const struct recording *recording;
  bool is_attached; // What was there before cannot be told apart, so it gets no pictures.
  bool is_replaced, is_released, is_file_wanted;
  // These may block. The first returns the status of the ended process as outside_wait_status()
  // does, and may give its peak resident size. The second returns once earlier images have been
  // written. The third is true of the command's last image, once all others have been.
  int (*learn_end)(struct holding *self, uint64_t *peak_resident_size);
  void (*await_turn)(struct holding *self);
  bool (*comes_last)(struct holding *self);

  gint64 began;
  uint64_t identity;
  bool is_impostor, has_file;
  uint32_t answered, looks_answered;
  gint64 picture_time, last_picture_time; // Microseconds spent on timed pictures.
  bool is_peak_current;
  struct mp_file_stamp last_file;
  struct mp_series series;
  bool is_over;
  const char *wanted_name; // Interned. It is stored before `is_file_wanted` is released.
};

// Returns when the image has ended or is released: 0, or why its profile could not be written.
int holding_run(struct holding *self);

void holding_ring(struct holding *self);

// For any one thread at a time. The third adds nothing for an image that has ended or has no file.
enum { HOLDING_PATIENCE = 30 * G_USEC_PER_SEC };
void holding_ask_for_file(struct holding *self);
bool holding_has_answered(const struct holding *self);
void holding_add_path(const struct holding *self, GPtrArray *paths);

// A sentence on a result of holding_run(). Free it with g_free().
char *holding_complaint(const struct holding *self, int error);
