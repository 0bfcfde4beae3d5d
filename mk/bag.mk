# The bag's test counts allocations and makes them fail.
BAG_WRAPS := -Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc
$(BUILD)/test/bag_test: TEST_LDFLAGS = $(if $(CAN_WRAP),$(BAG_WRAPS),-DCANNOT_WRAP)
