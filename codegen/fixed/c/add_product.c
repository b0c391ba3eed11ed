/* Add a * b to the 64 bits of high and low. Where the chip has no long multiply, four short ones
 * are much faster than the compiler's library. */
INLINE void add_product(int32_t a, int32_t b, int32_t *high, uint32_t *low)
{
#if defined(__AVR_HAVE_MUL__)
    /* Unsigned, a byte of `a` at a time. Then take back what the signs added. */
#define BYTE_PRODUCT(i, j, sum) \
    "mul %" #i "[a], %" #j "[b]\n add r0, %[carry]\n adc r1, %[zero]\n" \
    "add " sum ", r0\n adc r1, %[zero]\n mov %[carry], r1\n"
#define FOUR_PRODUCTS(i, s0, s1, s2, s3) "clr %[carry]\n" BYTE_PRODUCT(i, A, s0) \
    BYTE_PRODUCT(i, B, s1) BYTE_PRODUCT(i, C, s2) BYTE_PRODUCT(i, D, s3)
    uint8_t carry, zero;
    __asm__(
        "clr %[zero]\n"
        FOUR_PRODUCTS(A, "%A0", "%B0", "%C0", "%D0")
        "add %A1, r1\n adc %B1, %[zero]\n adc %C1, %[zero]\n adc %D1, %[zero]\n"
        FOUR_PRODUCTS(B, "%B0", "%C0", "%D0", "%A1")
        "add %B1, r1\n adc %C1, %[zero]\n adc %D1, %[zero]\n"
        FOUR_PRODUCTS(C, "%C0", "%D0", "%A1", "%B1")
        "add %C1, r1\n adc %D1, %[zero]\n"
        FOUR_PRODUCTS(D, "%D0", "%A1", "%B1", "%C1")
        "add %D1, r1\n clr r1\n"
        : "+&r"(*low), "+&r"(*high), [carry] "=&r"(carry), [zero] "=&r"(zero)
        : [a] "r"(a), [b] "r"(b));
    *high = (int32_t)((uint32_t)*high - (a < 0 ? (uint32_t)b : 0) - (b < 0 ? (uint32_t)a : 0));
#elif defined(__ARM_ARCH_6M__)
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
