/* a * b / 2^32, rounded. */
static int32_t times(int32_t a, int32_t b)
{
    return (int32_t)(product(a, b, 0x80000000u) >> 32);
}
