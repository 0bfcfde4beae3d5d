# make          the C library: build/libtpool.a and build/libtpool.so
# make test     the C and Go tests
#
# SANITIZE=thread, or any other -fsanitize list, instruments the C code; CPPFLAGS=-DTPOOL_POSIX picks
# the plain POSIX back end; RUN=qemu-aarch64 runs the C tests through a launcher. Give each such
# variant a BUILD folder of its own.

BUILD ?= build
CFLAGS ?= -O2 -g
GO ?= go

version_part = $(shell sed -n 's/^.define TPOOL_VERSION_$(1) //p' csrc/tpool.h)
MAJOR := $(call version_part,MAJOR)
VERSION := $(MAJOR).$(call version_part,MINOR).$(call version_part,PATCH)

ALL_CFLAGS = -std=c11 -D_GNU_SOURCE -pthread -Wall -Wextra -Icsrc $(CPPFLAGS) $(CFLAGS) \
	$(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)

# Each file directly in csrc includes the sources of one or more folders.
HEADERS := $(wildcard csrc/*.h $(patsubst %,csrc/%/*,os base sched work host extra))
OBJECTS := $(patsubst csrc/%.c,$(BUILD)/obj/%.o,$(wildcard csrc/*.c))
C_TESTS := $(patsubst csrc/test/%.c,$(BUILD)/test/%,$(wildcard csrc/test/*_test.c))

.PHONY: all test test-c test-go clean
all: $(BUILD)/libtpool.a $(BUILD)/libtpool.so

LIBRARY_CFLAGS = $(ALL_CFLAGS) -fPIC -fvisibility=hidden -fno-semantic-interposition

$(BUILD)/obj/%.o: csrc/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(LIBRARY_CFLAGS) -c $< -o $@

$(BUILD)/shared/%.o: csrc/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(LIBRARY_CFLAGS) -DTPOOL_STATIC_TLS -c $< -o $@

# The tests link a build with assertions.
$(BUILD)/checked/%.o: csrc/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(LIBRARY_CFLAGS) -DTPOOL_CHECKED -c $< -o $@

$(BUILD)/libtpool.a: $(OBJECTS)
$(BUILD)/checked/libtpool.a: $(OBJECTS:$(BUILD)/obj/%=$(BUILD)/checked/%)
$(BUILD)/libtpool.a $(BUILD)/checked/libtpool.a:
	$(RM) $@
	$(AR) rcs $@ $^

# nodelete: the threads of an executor that was only released may outlive a dlclose, so their code must too.
$(BUILD)/libtpool.so: $(OBJECTS:$(BUILD)/obj/%=$(BUILD)/shared/%)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -Wl,-soname,libtpool.so.$(MAJOR),-z,nodelete $^ -o $@
	ln -sf libtpool.so $@.$(MAJOR)

$(BUILD)/test/%: csrc/test/%.c $(wildcard csrc/test/*.h) $(BUILD)/checked/libtpool.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -DTPOOL_CHECKED $< $(BUILD)/checked/libtpool.a $(LDFLAGS) $(TEST_LDFLAGS) -lm -o $@

test: test-c test-go

test-c: $(C_TESTS)
	@set -e; for test in $^; do echo $$test; $(RUN) $$test; done

test-go:
	$(GO) test -tags tpool_checked -timeout 5m ./...

clean:
	$(RM) -r $(BUILD)

-include $(wildcard mk/*.mk)
