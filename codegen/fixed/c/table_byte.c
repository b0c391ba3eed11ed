typedef const uint8_t *table_place;

static inline uint8_t table_byte(table_place table, uint32_t at)
{
    return READ(table[at]);
}
