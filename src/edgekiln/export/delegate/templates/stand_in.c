/* Takes the C library's place while the delegate is linked. It is never run. */
#define SYSTEM(result, name, parameters) \
    __attribute__((visibility("default"))) result name parameters { __builtin_trap(); }
#include "system.h"
