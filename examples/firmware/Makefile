# make run [CORE=cortex-m55] [FLOAT_ABI=soft]
# On Debian, this needs gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
CORE = cortex-m4
FLOAT_ABI = hard
MODEL = ../../models/digits_int8.circle
GOLDEN = ../../models/digits_int8.golden.npz
BUILD = build/$(CORE)-$(FLOAT_ABI)
BOARD = $(if $(filter cortex-m55,$(CORE)),mps3-an547,mps2-an386)

CC = arm-none-eabi-gcc
CFLAGS = -mcpu=$(CORE) -mthumb -mfloat-abi=$(FLOAT_ABI) -O2 -Wall -Wextra -Werror -I$(BUILD)
LDFLAGS = --specs=rdimon.specs -nostartfiles -T board.ld -Wl,--gc-sections,--fatal-warnings

$(BUILD)/firmware.elf: main.c startup.c board.ld $(BUILD)/digits.o
	$(CC) $(CFLAGS) $(LDFLAGS) main.c startup.c $(BUILD)/digits_self_test.c $(BUILD)/digits.o -lm -o $@

# It also writes digits.h and digits_self_test.c.
$(BUILD)/digits.o: $(MODEL) $(GOLDEN)
	circlet compile $(MODEL) --target $(CORE) --float-abi $(FLOAT_ABI) --name digits \
		--self-test $(GOLDEN) --arena-budget 4096 -o $(BUILD)

.PHONY: run
run: $(BUILD)/firmware.elf
	qemu-system-arm -M $(BOARD) -display none -serial none -monitor none -semihosting -kernel $<
