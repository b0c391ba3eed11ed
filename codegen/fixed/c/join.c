static void join(const int32_t *a, const int32_t *b, int32_t *out, int a_count, int b_count)
{
    for (int i = 0; i < a_count + b_count; i++)
        out[i] = i < a_count ? a[i] : b[i - a_count];
}
