// Names from profiles and binaries may hold any bytes. These make them safe to show.
#pragma once

#include <glib.h>
#include <stdio.h>

// Valid UTF-8 on one line, with control characters written as \xNN. Free it with g_free().
char *printable(const char *text);

// As printable(), but interned: the result lasts until exit, and equal texts have equal pointers.
const char *printable_interned(const char *text);

// Prints printable text, with the characters in `special` written as \xNN too.
void print_without(FILE *stream, const char *text, const char *special);
