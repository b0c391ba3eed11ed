typedef const uint8_t *table_place;

INLINE uint8_t table_byte(table_place table, uint32_t at)
{
    return READ(table[at]);
}
