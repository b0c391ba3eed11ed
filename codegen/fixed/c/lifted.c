/* x * 2^bits. C leaves << undefined for negative numbers. */
INLINE int32_t lifted(int32_t x, int32_t bits)
{
    return (int32_t)((uint32_t)x << bits);
}
