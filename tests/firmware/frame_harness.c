/* Feeds standard input to the board's receiver. For each message that it delivers, writes a frame
 * that holds the event and then the message. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "frame.h"

int main(void)
{
    /* On the heap, and no larger than needed, so that the sanitizer sees every overrun. */
    link_receiver *receiver = calloc(1, sizeof *receiver);
    for (int byte; (byte = getchar()) != EOF;) {
        link_event event = link_receive(receiver, (uint8_t)byte);
        if (event != LINK_NOTHING) {
            size_t size = 1u + receiver->size;
            uint8_t *report = malloc(size), *wire = malloc(LINK_WIRE_BYTES(size));
            report[0] = (uint8_t)event;
            memcpy(report + 1, receiver->frame.bytes, receiver->size);
            fwrite(wire, 1, link_encode(report, size, wire), stdout);
            free(report);
            free(wire);
        }
    }
    free(receiver);
    return 0;
}
