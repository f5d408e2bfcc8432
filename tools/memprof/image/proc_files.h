// Reads from /proc what the leak scan needs of a running process, for the functions of its image.
//
// Context: raw system calls alone, since the scan program (heap/helper) uses it too.
#pragma once

#include "image/image.h"

// Implements `list_regions`. `regions` is open, and stays so for mp_regions_for_each_used().
bool proc_list_regions(struct mp_regions *regions, struct mp_list *list);

// Implements `for_each_kernel_pointer`. `folder` is that of the process, or of a thread of it. It
// finds the user data of epoll events, the values of POSIX timers, and the heads of robust lists.
void proc_for_each_kernel_pointer(int folder, image_pointer_visitor *visit, void *context);
