/* A dense layer with 32-bit weights. Each row is its bias, then its weights. */
static void wide_layer(const int32_t *word, const int32_t *in, int32_t *out, int inputs,
                       int outputs)
{
    for (int j = 0; j < outputs; j++, word += 1 + inputs) {
        int64_t sum = 0x80000000;
        for (int i = 0; i < inputs; i++)
            sum += product(READ(word[1 + i]), in[i], 0);
        out[j] = (int32_t)(sum >> 32) + READ(word[0]);
    }
}
