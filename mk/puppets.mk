# The tests that use puppets.h make up the time and the CPU, and stand in for every sleep.
$(PUPPET_TESTS:%=$(BUILD)/test/%_test): TEST_LDFLAGS = \
	-Wl,--wrap=tp_now,--wrap=tp_coarse_now,--wrap=tp_current_cpu,--wrap=tp_latch_wait,--wrap=tp_lock_slow
