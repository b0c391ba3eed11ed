/* What the files of the Arduino port need of each other. */
#ifndef RL_SKETCH_H
#define RL_SKETCH_H

/* Bits of the value that analogWrite() takes once rl_chip_start() has run. */
#ifdef __AVR__
#define RL_PWM_BITS 8
#else
#define RL_PWM_BITS 16
#endif

/* Runs before anything else. True if the watchdog caused this start. */
bool rl_chip_start();

/* Turns the motor off, then starts the I2C bus and the wheel's sensor. */
void rl_motorcycle_pins_start();

#endif
