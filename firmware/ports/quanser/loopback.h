/* The link as a TCP socket that only this PC can reach, for one host at a time. */
#ifndef RL_LOOPBACK_H
#define RL_LOOPBACK_H

#include <stdint.h>

/* Listens on this port, or on any if it is 0, and returns which. Exits if it cannot. */
uint16_t loopback_open(uint16_t port);

/* Takes a new host if one is calling and the last has left. */
void loopback_accept(void);

/* Returns when the host has sent something, and at the latest after this long. */
void loopback_wait(uint32_t micros);

#endif
