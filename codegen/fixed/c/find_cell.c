/* For each axis, the grid holds a count and then that many rising edges. */
static inline void find_cell(const int32_t *grid, const int32_t *in, int32_t *cell, int axes)
{
    int32_t index = 0;
    for (int axis = 0; axis < axes; axis++) {
        const unsigned edges = (unsigned)READ(grid[0]);
        const int32_t *passed = grid, x = in[axis];
        for (unsigned left = edges; left; left >>= 1)
            if (x >= READ(passed[(left + 1) >> 1]))
                passed += (left + 1) >> 1;
        index = index * (int32_t)(edges + 1) + (int32_t)(passed - grid);
        grid += edges + 1;
    }
    *cell = index;
}
