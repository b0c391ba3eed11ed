/* Add a * b to the 64 bits of high and low. Where the chip has no long multiply, four short ones
 * are much faster than the compiler's library. */
INLINE void add_product(int32_t a, int32_t b, int32_t *high, uint32_t *low)
{
#if defined(__ARM_ARCH_6M__) || defined(__AVR__)
    const int16_t a_high = (int16_t)(a >> 16), b_high = (int16_t)(b >> 16);
    const uint16_t a_low = (uint16_t)a, b_low = (uint16_t)b;
    const uint32_t least = (uint32_t)a_low * b_low;
    const int32_t left = (int32_t)a_high * b_low + (int32_t)(least >> 16);
    const int32_t right = (int32_t)b_high * a_low + (uint16_t)left;
    const uint32_t bottom = (uint32_t)right << 16 | (uint16_t)least;
    *low += bottom;
    *high += (int32_t)a_high * b_high + (left >> 16) + (right >> 16) + (*low < bottom);
#else
    const int64_t sum = (int64_t)((uint64_t)(uint32_t)*high << 32 | *low) + (int64_t)a * b;
    *high = (int32_t)(sum >> 32);
    *low = (uint32_t)sum;
#endif
}
