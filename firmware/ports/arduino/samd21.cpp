/* The SAMD21's USB link, watchdog and flash storage. */
#include <Arduino.h>

#include "port.h"
#include "sketch.h"

bool rl_chip_start() {
    analogWriteResolution(RL_PWM_BITS);
    return PM->RCAUSE.reg & PM_RCAUSE_WDT;
}

/* The Arduino core numbers Serial's endpoints 1 (control), 2 (from the host) and 3 (to it). */
static const uint8_t TO_HOST = 3;

size_t rl_port_send(const uint8_t *bytes, size_t size) {
    if (!USBDevice.configured()) return size; /* No cable: drop it. */
    /* Serial.write() would wait 70 ms for a host that has not fetched the last packet. */
    if (size == 0 || USB->DEVICE.DeviceEndpoint[TO_HOST].EPSTATUS.bit.BK1RDY) return 0;
    const size_t room = Serial.availableForWrite();
    const size_t count = size < room ? size : room;
    Serial.write(bytes, count);
    return count;
}

/* 1024 cycles of the 32 kHz oscillator divided by 3: 94 ms, or 81 to 110 ms over its tolerance. */
void rl_port_watchdog_start(void) {
    GCLK->GENDIV.reg = GCLK_GENDIV_ID(2) | GCLK_GENDIV_DIV(3);
    GCLK->GENCTRL.reg = GCLK_GENCTRL_ID(2) | GCLK_GENCTRL_SRC_OSCULP32K | GCLK_GENCTRL_GENEN;
    while (GCLK->STATUS.bit.SYNCBUSY) {}
    GCLK->CLKCTRL.reg = GCLK_CLKCTRL_ID_WDT | GCLK_CLKCTRL_GEN_GCLK2 | GCLK_CLKCTRL_CLKEN;
    WDT->CONFIG.reg = WDT_CONFIG_PER_1K;
    while (WDT->STATUS.bit.SYNCBUSY) {}
    WDT->CTRL.reg = WDT_CTRL_ENABLE;
}

void rl_port_watchdog_feed(void) {
    /* Writing while the last feed crosses to the slow clock would stall the CPU until it has. */
    if (!WDT->STATUS.bit.SYNCBUSY) WDT->CLEAR.reg = WDT_CLEAR_CLEAR_KEY;
}

/* Part of the image, so that the linker keeps code out of it. */
alignas(RL_STORAGE_ROW) static const uint8_t storage[RL_STORAGE_SIZE] = {};

/* Through an integer and a volatile, as the compiler believes that the storage stays zero. */
static uintptr_t address_of(uint32_t offset) { return (uintptr_t)storage + offset; }

static void command_flash(uint32_t command, uint32_t offset) {
    NVMCTRL->ADDR.reg = address_of(offset) / 2;
    NVMCTRL->CTRLA.reg = NVMCTRL_CTRLA_CMDEX_KEY | command;
    while (!NVMCTRL->INTFLAG.bit.READY) {}
}

bool rl_port_storage_ready(void) { return true; }

void rl_port_storage_read(uint32_t offset, void *bytes, size_t size) {
    const volatile uint8_t *stored = (const volatile uint8_t *)address_of(offset);
    for (size_t i = 0; i < size; i++) ((uint8_t *)bytes)[i] = stored[i];
}

void rl_port_storage_erase(uint32_t offset) {
    command_flash(NVMCTRL_CTRLA_CMD_ER, offset);
    command_flash(NVMCTRL_CTRLA_CMD_INVALL, offset);
}

void rl_port_storage_write(uint32_t offset, const uint8_t *page) {
    NVMCTRL->CTRLB.bit.MANW = 1;
    command_flash(NVMCTRL_CTRLA_CMD_PBC, offset);
    volatile uint32_t *page_buffer = (volatile uint32_t *)address_of(offset);
    for (size_t i = 0; i < RL_STORAGE_PAGE / 4; i++) { /* It takes no single bytes. */
        uint32_t word;
        memcpy(&word, page + 4 * i, 4);
        page_buffer[i] = word;
    }
    command_flash(NVMCTRL_CTRLA_CMD_WP, offset);
    command_flash(NVMCTRL_CTRLA_CMD_INVALL, offset);
}
