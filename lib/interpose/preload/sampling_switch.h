// Switches a running process from recording every block to sampling, and returns the address
// table's memory to the kernel.
//
// The live blocks are replaced by a sample that is stratified by call stack: the blocks of one
// stack form groups of limited size, and one block of each group stays, with a weight that stands
// for the group. So each stack keeps its live bytes, and later frees lower them without bias.
//
// Terms:     address table: the block store for every block (blocks/address_table.h).
// Invariant: the figures of allocations and of an earlier peak stay as they were.
// Context:   inside the recorder, while every other thread is paused outside it.
#pragma once

#include "recorder/thread.h"

// Samples at the interval of the option `sample_interval` from now on.
void mp_sampling_switch(struct mp_thread *self);

// Call in a forked child. The fork may have come in the middle of another thread's switch.
void mp_sampling_after_fork(void);
