#!/usr/sbin/dtrace -qs
/*
 * A histogram of lock waits. Ctrl-C prints it.
 *
 *     sudo dtrace -q -p PID -s waits.d
 */

mutrace$target:::wait_end
{
  @["wait (us)"] = quantize(arg2 / 1000);
}
