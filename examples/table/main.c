#include <stdio.h>

#include "pump.h"

int main(void)
{
    /* current_a, pressure_kpa, vibration_mm_s, temperature_c */
    const float reading[PUMP_INPUT_SIZE] = {7.1f, 325.0f, 5.8f, 46.0f};
    pump_input_t input[PUMP_INPUT_SIZE];
    pump_result_t result;

    pump_quantize_input(reading, input);
    pump_decide(input, &result);
    puts(result.index == PUMP_UNKNOWN ? "unknown" : pump_class_name(result.index));
    return 0;
}
