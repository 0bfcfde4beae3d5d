# The test of the heuristics makes up the time and the CPU, and stands in for every sleep.
$(BUILD)/test/heuristics_test: TEST_LDFLAGS = \
	-Wl,--wrap=tp_now,--wrap=tp_coarse_now,--wrap=tp_current_cpu,--wrap=tp_latch_wait,--wrap=tp_lock_slow
