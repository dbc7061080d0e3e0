/* Listens for "yes" and "no". A WAV file on the standard input stands in for a microphone. */
#include <stdio.h>
#include <string.h>

#include "words.h"

#define RATE 16000
#define THRESHOLD 0.8f
#define FIRST_WORD 2 /* after silence and unknown */

static uint8_t arena[WORDS_ARENA_BYTES] __attribute__((aligned(16)));
static uint8_t state[WORDS_STATE_BYTES] __attribute__((aligned(16)));

/* Reads up to the sound, and returns its length in samples; or 0 unless it is 16-bit mono at RATE. */
static size_t open_microphone(void)
{
    struct { char name[4]; uint32_t size; } chunk;
    struct { uint16_t coding, channels; uint32_t rate, byte_rate; uint16_t frame_bytes, bits; } format = {0};
    char riff[12];
    if (!fread(riff, sizeof riff, 1, stdin) || memcmp(riff + 8, "WAVE", 4) != 0) {
        return 0;
    }
    while (fread(&chunk, sizeof chunk, 1, stdin)) {
        if (memcmp(chunk.name, "data", 4) == 0) {
            return format.channels == 1 && format.rate == RATE && format.bits == 16 ? chunk.size / 2 : 0;
        }
        size_t done = memcmp(chunk.name, "fmt ", 4) == 0 ? fread(&format, 1, sizeof format, stdin) : 0;
        while (done < chunk.size + chunk.size % 2 && getchar() != EOF) {
            done++;
        }
    }
    return 0;
}

/* Names a word once, when its score rises above the threshold. */
static void on_scores(unsigned long heard)
{
    static const char *const labels[] = WORDS_LABELS;
    static bool was_above[WORDS_SCORES];
    for (int word = FIRST_WORD; word < WORDS_SCORES; word++) {
        const bool is_above = words_score(arena, word) > THRESHOLD;
        if (is_above && !was_above[word]) {
            printf("heard %s at %lu ms\n", labels[word], heard / (RATE / 1000));
        }
        was_above[word] = is_above;
    }
}

int main(void)
{
    size_t left = open_microphone();
    if (!left) {
        printf("that is no 16-bit mono WAV file at %d Hz\n", RATE);
        return 1;
    }
    words_reset(state);
    int16_t block[512];
    unsigned long heard = 0;
    for (size_t count; (count = fread(block, 2, left < 512 ? left : 512, stdin)) > 0;) {
        left -= count;
        heard += count;
        const int16_t *pcm = block;
        int status;
        while ((status = words_push(arena, state, &pcm, &count)) > 0) {
            on_scores(heard - count);
        }
        if (status < 0) {
            return 1;
        }
    }
    return 0;
}
