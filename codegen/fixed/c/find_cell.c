/* For each axis the grid holds its bins, the largest power of 2 below that, then its edges. */
INLINE void find_cell(const int32_t *grid, const int32_t *in, int32_t *cell, int axes)
{
    int32_t index = 0;
    for (const int32_t *const end = in + axes; in != end; in++) {
        const unsigned bins = (unsigned)READ(*grid);
        grid++;
        const int32_t *passed = grid, x = *in;
        unsigned leap = (unsigned)READ(*grid);
        if (leap && x >= READ(grid[leap]))
            passed += bins - leap;
        while (leap >>= 1)
            if (x >= READ(passed[leap]))
                passed += leap;
        index = index * (int32_t)bins + (int32_t)(passed - grid);
        grid += bins;
    }
    *cell = index;
}
