// A service manager such as systemd names the process that it has started in some environment
// variables. They must name the command instead, or it would take them to be meant for another.
#pragma once

#include <stdbool.h>

// Whether systemd has started this very process, and not just an ancestor. Before version 248 it
// does not say so, and the result is false.
bool is_started_by_systemd(void);

// Call in the command's process before its exec. Takes ownership of `environment`, and returns it
// with each variable that named the process `tool` naming the caller.
char **service_variables_inherit(char **environment, int tool);
