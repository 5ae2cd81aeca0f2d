/* With BUNDLED_NAME, a library that has the soname of one of the system's. Without, a plugin for
   c_host that brings three such libraries along. */

#include <stdio.h>

#ifdef BUNDLED_NAME
int BUNDLED_NAME(void) { return 1; }
#else
int bundled_gcc_s(void);
int bundled_lzma(void);
int bundled_unwind(void);

void plugin_unwinds(void) {
  printf("own %d\n", bundled_gcc_s() + bundled_lzma() + bundled_unwind());
}
#endif
