/* a * b + c, exactly. Where the chip has no long multiply, four short ones beat the library's. */
static inline int64_t product(int32_t a, int32_t b, uint32_t c)
{
#if defined(__ARM_ARCH_6M__) || defined(__AVR__)
    const int32_t a_high = (int16_t)(a >> 16), b_high = (int16_t)(b >> 16);
    const uint32_t a_low = (uint16_t)a, b_low = (uint16_t)b;
    const uint32_t low = a_low * b_low + (uint16_t)c;
    const int32_t left = a_high * (int32_t)b_low + (int32_t)((low >> 16) + (c >> 16));
    const int32_t right = b_high * (int32_t)a_low + (uint16_t)left;
    const int32_t high = a_high * b_high + (left >> 16) + (right >> 16);
    return (int64_t)((uint64_t)(uint32_t)high << 32 | (uint32_t)right << 16 | (uint16_t)low);
#else
    return (int64_t)a * b + c;
#endif
}
