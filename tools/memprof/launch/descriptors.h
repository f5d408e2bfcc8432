// Hands the descriptors that the tool inherited to the command. We must not keep them open while it
// runs, or the other end of a pipe would not see the command close it.
#pragma once

#include <glib.h>

// Call before opening anything. Returns the inherited descriptors above standard error. A closed
// standard stream is opened on /dev/null, which the command does not inherit.
GArray *descriptors_list_inherited(void);

// Closes them once the command has started, and our standard input and output too. Standard error
// stays open for the report, unless it is the same socket as standard input.
void descriptors_give_up(const GArray *inherited);
