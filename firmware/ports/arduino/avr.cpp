/* The ATmega's serial link, watchdog and EEPROM storage. */
#include <Arduino.h>
#include <avr/eeprom.h>
#include <avr/wdt.h>

#include "port.h"
#include "sketch.h"

static_assert(RL_STORAGE_SIZE <= E2END + 1UL, "the storage is larger than the EEPROM");

/* The bootloader clears the chip's record of why it was reset, and itself leaves by the watchdog.
 * So a bite first raises an interrupt, which leaves a mark in RAM that a reset does not clear. */
static const uint32_t BITTEN = 0x57A7C4D0UL;
static volatile uint32_t mark __attribute__((section(".noinit")));

ISR(WDT_vect) {
    mark = BITTEN;
#ifdef RIG_MOTORCYCLE
    rl_port_pwm(KIT_FORWARD_PIN, 0);
    rl_port_pwm(KIT_REVERSE_PIN, 0);
#endif
    wdt_enable(WDTO_15MS);
    for (;;) {}
}

/* With no bootloader to do this, a watchdog that has bitten would bite again every 16 ms. */
__attribute__((naked, used, section(".init3"))) static void stop_the_watchdog() {
    MCUSR = 0;
    wdt_disable();
}

bool rl_chip_start() { return mark == BITTEN; }

/* 64 ms to the interrupt. If the hang has interrupts off, the reset comes after 64 ms more. */
void rl_port_watchdog_start(void) {
    wdt_enable(WDTO_60MS);
    WDTCSR |= _BV(WDIE);
}

void rl_port_watchdog_feed(void) { wdt_reset(); }

size_t rl_port_send(const uint8_t *bytes, size_t size) {
    /* Opening the port resets the board, so the mark stays until a host has been told. */
    if (size) mark = 0;
    const size_t room = Serial.availableForWrite();
    return Serial.write(bytes, size < room ? size : room);
}

bool rl_port_storage_ready(void) { return eeprom_is_ready(); }

void rl_port_storage_read(uint32_t offset, void *bytes, size_t size) {
    eeprom_read_block(bytes, (const void *)(uintptr_t)offset, size);
}

void rl_port_storage_erase(uint32_t) {}

void rl_port_storage_write(uint32_t offset, const uint8_t *page) {
    eeprom_update_block(page, (void *)(uintptr_t)offset, RL_STORAGE_PAGE);
}
