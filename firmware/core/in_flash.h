/* Constants that an AVR would otherwise copy to its scarce RAM. */
#ifndef RL_IN_FLASH_H
#define RL_IN_FLASH_H

#ifdef __AVR__
#include <avr/pgmspace.h>
#define IN_FLASH PROGMEM
#define copy_from_flash memcpy_P
#else
#define IN_FLASH
#define copy_from_flash __builtin_memcpy
#endif

#endif
