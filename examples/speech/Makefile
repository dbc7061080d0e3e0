# make run WAV=yes.wav [CORE=cortex-m55]
# The two models are in TFLite Micro's repository, under tensorflow/lite/micro/examples/micro_speech/models.
MODEL = micro_speech_quantized.tflite
FRONT_END = audio_preprocessor_int8.tflite
SETTINGS = --hop 320 --labels silence,unknown,yes,no --average 5
CORE = cortex-m4
BUILD = build/$(CORE)
BOARD = $(if $(filter cortex-m55,$(CORE)),mps3-an547,mps2-an386)

CC = arm-none-eabi-gcc
CFLAGS = -mcpu=$(CORE) -mthumb -mfloat-abi=hard -O2 -Wall -Wextra -Werror -I$(BUILD)
LDFLAGS = --specs=rdimon.specs -nostartfiles -T ../firmware/board.ld -Wl,--gc-sections,--fatal-warnings

$(BUILD)/speech.elf: main.c ../firmware/startup.c $(BUILD)/words.o
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lm -o $@

# It also writes words.h.
$(BUILD)/words.o: $(MODEL) $(FRONT_END)
	circlet compile $(MODEL) --front-end $(FRONT_END) $(SETTINGS) --target $(CORE) --name words -o $(BUILD)

.PHONY: run
run: $(BUILD)/speech.elf
	qemu-system-arm -M $(BOARD) -display none -serial none -monitor none -semihosting -kernel $< < $(WAV)
