#include "frame.h"

#define LONGEST_BLOCK 0xFF
/* The CRC-32 of any message followed by its own CRC. */
#define CRC_RESIDUE 0x2144DF1CUL

#ifdef __AVR__
/* An AVR shifts one bit at a time, and would copy a table into its RAM. */
static uint32_t crc_shift_byte(uint32_t crc)
{
    uint8_t low = (uint8_t)crc;
    crc >>= 8;
    if (low & 0x01) crc ^= 0x77073096UL;
    if (low & 0x02) crc ^= 0xEE0E612CUL;
    if (low & 0x04) crc ^= 0x076DC419UL;
    if (low & 0x08) crc ^= 0x0EDB8832UL;
    if (low & 0x10) crc ^= 0x1DB71064UL;
    if (low & 0x20) crc ^= 0x3B6E20C8UL;
    if (low & 0x40) crc ^= 0x76DC4190UL;
    if (low & 0x80) crc ^= 0xEDB88320UL;
    return crc;
}
#else
static uint32_t crc_shift_byte(uint32_t crc)
{
    static const uint32_t by_nibble[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC,
        0x76DC4190, 0x6B6B51F4, 0x4DB26158, 0x5005713C,
        0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
        0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    crc = (crc >> 4) ^ by_nibble[crc & 15];
    return (crc >> 4) ^ by_nibble[crc & 15];
}
#endif

uint32_t link_crc32(uint32_t crc, const void *data, size_t size)
{
    const uint8_t *byte = (const uint8_t *)data;
    crc = ~crc;
    while (size--) {
        crc = crc_shift_byte(crc ^ *byte++);
    }
    return ~crc;
}

size_t link_encode(const void *message, size_t size, uint8_t *wire)
{
    uint32_t crc = link_crc32(0, message, size);
    size_t block = 0, end = 1;
    for (size_t at = 0; at < size + LINK_CRC_BYTES; at++) {
        uint8_t byte = (uint8_t)crc;
        if (at < size) {
            byte = ((const uint8_t *)message)[at];
        } else {
            crc >>= 8;
        }
        if (byte) {
            wire[end++] = byte;
        }
        if (!byte || end - block == LONGEST_BLOCK) {
            wire[block] = (uint8_t)(end - block);
            block = end++;
        }
    }
    wire[block] = (uint8_t)(end - block);
    wire[end++] = 0;
    return end;
}

static bool is_known(uint8_t code, uint16_t size)
{
#define MATCHES(its_code, fewest, most) \
    || (code == (its_code) && size >= (fewest) && size <= (most))
    return false LINK_HOST_MESSAGES(MATCHES);
#undef MATCHES
}

/* Decides what an undamaged message means for the conversation. */
static link_event admit(link_receiver *receiver)
{
    const link_header *header = &receiver->frame.message.header;
    uint16_t ahead = (uint16_t)(header->sequence - receiver->sequence);

    if (header->version != LINK_VERSION || !is_known(header->code, receiver->size)) {
        return header->code >= LINK_FIRST_REQUEST ? LINK_FOREIGN : LINK_NOTHING;
    }
    if (header->code == LINK_HELLO) {
        receiver->greeted = true;
        receiver->sequence = header->sequence;
        return LINK_FRESH;
    }
    if (header->code == LINK_STOP || header->code == LINK_EMERGENCY_STOP) {
        /* Always obeyed; and a request that it overtook must not arm the rig afterwards. */
        if (ahead < 0x8000) {
            receiver->sequence = header->sequence;
        }
        return LINK_FRESH;
    }
    if (!receiver->greeted) {
        return LINK_NOTHING;
    }
    if (header->code < LINK_FIRST_REQUEST) {
        return LINK_FRESH;
    }
    if (ahead >= 0x8000) {
        return LINK_NOTHING;
    }
    receiver->sequence = header->sequence;
    return ahead || header->code == LINK_READ ? LINK_FRESH : LINK_REPEAT;
}

static link_event end_frame(link_receiver *receiver)
{
    uint16_t filled = receiver->filled;
    bool whole = !receiver->block_left && filled >= sizeof(link_header) + LINK_CRC_BYTES &&
                 filled <= sizeof receiver->frame.bytes &&
                 link_crc32(0, receiver->frame.bytes, filled) == CRC_RESIDUE;

    receiver->filled = 0;
    receiver->block_left = 0;
    receiver->zero_due = false;
    if (!whole) {
        receiver->bad_frames += filled > 0;
        return LINK_NOTHING;
    }
    receiver->size = (uint16_t)(filled - LINK_CRC_BYTES);
    return admit(receiver);
}

static void append(link_receiver *receiver, uint8_t byte)
{
    if (receiver->filled < sizeof receiver->frame.bytes) {
        receiver->frame.bytes[receiver->filled++] = byte;
    } else {
        receiver->filled = sizeof receiver->frame.bytes + 1;
    }
}

link_event link_receive(link_receiver *receiver, uint8_t byte)
{
    if (!byte) {
        return end_frame(receiver);
    }
    if (receiver->block_left) {
        receiver->block_left--;
        append(receiver, byte);
    } else {
        if (receiver->zero_due) {
            append(receiver, 0);
        }
        receiver->block_left = (uint8_t)(byte - 1);
        receiver->zero_due = byte != LONGEST_BLOCK;
    }
    return LINK_NOTHING;
}
