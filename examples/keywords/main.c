#include <stdio.h>

#include "words.h"

#define WAV_HEADER_BYTES 44 /* of the plain 16-bit files that make_data.py writes */

int main(int argc, char **argv)
{
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    words_reading_t sample;
    words_result_t result;

    if (!file || fseek(file, WAV_HEADER_BYTES, SEEK_SET)) {
        fputs("usage: listen FILE.wav\n", stderr);
        return 1;
    }
    /* On a board, take WORDS_RATE_HZ samples a second from the microphone here. */
    while (fread(&sample, sizeof sample, 1, file) == 1) {
        if (words_push(&sample, &result) && result.event != WORDS_UNKNOWN) puts(words_class_name(result.event));
    }
    return fclose(file);
}
