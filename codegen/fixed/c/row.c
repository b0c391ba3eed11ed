INLINE void row(const int32_t *rows, const int32_t *index, int32_t *out, int width)
{
    for (int i = 0; i < width; i++)
        out[i] = READ(rows[*index * width + i]);
}
