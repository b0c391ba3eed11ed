/* The coprocessor of Arduino's MKR and Nano motor carriers. Each call is false if it failed. */
#ifndef RL_CARRIER_H
#define RL_CARRIER_H

#include <stdbool.h>
#include <stdint.h>

/* Checks the coprocessor's version, and sets up the charger if the carrier has one. */
bool carrier_start(void);

/* The count of encoder 1. */
bool carrier_count(int32_t *count);

/* The coprocessor measures it once a second. */
bool carrier_battery(uint16_t *millivolts);

/* Ten seconds after the last ping the coprocessor resets, which stops its own motors and servos,
 * though not M3 and M4. A ping is lost if another command follows it at once. */
bool carrier_ping(void);

#endif
