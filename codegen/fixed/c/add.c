static void add(const int32_t *shift, const int32_t *a, const int32_t *b, int32_t *out, int count)
{
    for (int i = 0; i < count; i++, shift += 2)
        out[i] = (a[i] >> READ(shift[0])) + (b[i] >> READ(shift[1]));
}
