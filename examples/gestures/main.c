#include <stdio.h>

#include "gesture.h"

int main(void)
{
    gesture_reading_t reading[GESTURE_CHANNELS];
    gesture_result_t result;

    /* On a board, read the sensor here. */
    while (scanf("%f,%f,%f", &reading[0], &reading[1], &reading[2]) == GESTURE_CHANNELS) {
        if (!gesture_push(reading, &result)) continue;
        puts(result.index == GESTURE_UNKNOWN ? "unknown" : gesture_class_name(result.index));
    }
    return 0;
}
