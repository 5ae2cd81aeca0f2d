#!/usr/sbin/dtrace -qs
/*
 * Each wait of at least so many microseconds, with its stack.
 *
 *     sudo dtrace -q -p PID -s slow-waits.d 1000
 */

mutrace$target:::wait_end
/arg2 >= $1 * 1000/
{
  printf("%s (%d) waited %d us for 0x%x behind %d", execname, tid, arg2 / 1000, arg0, arg3);
  ustack();
}
