/* The table holds each cell's best action in `bits` bits, lowest first. */
static inline void stored_action(table_place table, const int32_t *cell, int32_t *action, int bits)
{
    const uint32_t at = (uint32_t)*cell * (uint32_t)bits;
    uint32_t window = table_byte(table, at / 8);
    for (int got = 8; got < bits + 7; got += 8)
        window |= (uint32_t)table_byte(table, at / 8 + (uint32_t)got / 8) << got;
    *action = (int32_t)(window >> at % 8 & (((uint32_t)1 << bits) - 1));
}
