/* The port's storage, as a file in the folder that the program was started from. */
#include <stdio.h>
#include <string.h>

#include "port.h"

#define FILE_NAME "quanser-storage.bin"

bool rl_port_storage_ready(void)
{
    return true;
}

void rl_port_storage_read(uint32_t offset, void *bytes, size_t size)
{
    FILE *file = fopen(FILE_NAME, "rb");
    size_t got = file && !fseek(file, (long)offset, SEEK_SET) ? fread(bytes, 1, size, file) : 0;
    memset((char *)bytes + got, 0, size - got);
    if (file) {
        fclose(file);
    }
}

void rl_port_storage_erase(uint32_t offset)
{
    (void)offset;
}

/* The core reads each page back, and so learns of a failure. */
void rl_port_storage_write(uint32_t offset, const uint8_t *page)
{
    FILE *file = fopen(FILE_NAME, "ab"); /* makes it if it is missing, and never empties it */
    if (file && (file = freopen(FILE_NAME, "r+b", file)) != NULL) {
        fseek(file, (long)offset, SEEK_SET);
        fwrite(page, 1, RL_STORAGE_PAGE, file);
        fclose(file);
    }
}
