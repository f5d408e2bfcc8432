// The descriptors that we have inherited are meant for the command. We must not hold them while it
// runs, or the other end of a pipe would not see it close when the command closes it.
#pragma once

#include <glib.h>

// Call before opening anything. Returns the numbers of those above standard error. A standard
// stream that is closed gets a stand-in, which the command does not inherit.
GArray *descriptors_list_inherited(void);

// Once the command has them. Standard input and output go too; standard error is for our report.
void descriptors_give_up(const GArray *inherited);
