/* The index of the highest score, the first on a tie. */
static void best(const int32_t *shift, const int32_t *score, int32_t *index, int count)
{
    int32_t highest = 0;
    for (int i = 0; i < count; i++) {
        const int32_t x = score[i] >> READ(shift[i]);
        if (i == 0 || x > highest) {
            highest = x;
            *index = i;
        }
    }
}
