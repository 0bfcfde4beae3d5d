# The bag's test counts allocations and makes them fail.
$(BUILD)/test/bag_test: TEST_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc
