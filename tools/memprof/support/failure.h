// How the tool's libraries describe a failure. Only a command prints it.
#pragma once

#include <glib.h>
#include <stdbool.h>

// Sets `*error` to a message that names the file and the cause.
#define SET_ERROR(error, ...)                                                                      \
  g_set_error(error, g_quark_from_static_string("memprof"), 0, __VA_ARGS__)

// Sets the error, and evaluates to `result`, for use in a return statement.
#define FAILURE_WITH(result, error, ...) (SET_ERROR(error, __VA_ARGS__), result)
#define FAILURE(error, ...) FAILURE_WITH(false, error, __VA_ARGS__)
