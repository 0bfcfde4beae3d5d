# make examples   the C examples, in $(BUILD)/examples

.PHONY: examples

examples: $(BUILD)/examples/wc

$(BUILD)/examples/%: examples/%/c/*.c $(BUILD)/libtpool.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $^ $(LDFLAGS) -o $@
