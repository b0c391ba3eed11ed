/* What each of the host's requests does. */
#ifndef RL_REQUESTS_H
#define RL_REQUESTS_H

#include <stddef.h>
#include <stdint.h>

#include "protocol.h"

/* Returns a refusal, and puts `*size` bytes of any answer in `data`. A store has only begun. */
uint8_t rl_obey(const link_from_host *request, uint16_t request_size, uint8_t *data, size_t *size);

#endif
