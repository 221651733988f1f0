// What must be known of the host's process, or done to it, before OpenMP is safe to use.
#pragma once

namespace gausskl::impl {

// Keeps the shared library that holds this function loaded until the process ends.
void keep_loaded(const void* function);

// Whether this process was forked, has not run exec, and may have got that function's library from
// its parent. It sees only the forks from before gausskl was loaded.
bool may_be_inherited(const void* function);

// How many more threads, up to `wanted`, the system lets this process have just now.
int startable_threads(int wanted);

}  // namespace gausskl::impl
