/* Records that a power cut cannot corrupt.
 *
 * Each has two slots of [data, sequence number, CRC-32]. A save overwrites the older slot, and a
 * load takes the newer of those whose CRC holds. The CRC also covers the format version and the
 * record's tag, so data of another format or for another policy is never loaded.
 */
#ifndef RL_STORAGE_H
#define RL_STORAGE_H

#include <stdbool.h>
#include <stdint.h>

#define RL_STORAGE_VERSION 1

enum { RL_SETTINGS_RECORD, RL_POLICY_RECORD };

/* Call it for each record before saving that record. False leaves `data` as it was. */
bool rl_storage_load(uint8_t record, void *data);

/* Begins a save, or begins it again. `data` must not change while the storage is busy. */
void rl_storage_save(uint8_t record, const void *data);

/* Erases one row, or writes or checks one page, if there is work and the storage is ready. */
void rl_storage_step(void);

bool rl_storage_busy(void);

/* Whether the record is waiting to be saved, or being saved. */
bool rl_storage_saving(uint8_t record);

/* Whether the record's last save did not read back as it was written. */
bool rl_storage_failed(uint8_t record);

#endif
