static void pick(const int32_t *index, const int32_t *in, int32_t *out, int count)
{
    for (int i = 0; i < count; i++)
        out[i] = in[READ(index[i])];
}
