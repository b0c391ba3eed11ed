/* The board's side of the conversation with a host. docs/protocol.md gives its rules. */
#ifndef RL_HOST_H
#define RL_HOST_H

#include <stdbool.h>

/* Handles a bounded batch of input, sends what it can, and stops the rig if its host is lost.
 * Returns whether more input may be waiting. */
bool rl_host_serve(void);

/* Streams rl_now, and from now on takes an action only for this tick. */
void rl_host_tick(void);

#endif
