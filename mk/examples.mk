# make examples        the C examples, in $(BUILD)/examples
# make test-examples   the modules that have dependencies of their own; `make test` covers the other examples.
#                      Debian packages: libfftw3-dev liblua5.4-dev libosmesa6-dev libzstd-dev libsqlite3-dev pkg-config
# make load-server     the Go server under wrk, with the pool and without; also needs wrk and curl

EXAMPLE_MODULES := $(dir $(wildcard examples/*/go.mod)) prometheus/
LOAD_SECONDS ?= 10

.PHONY: examples test-examples load-server

LINUX_EXAMPLES := examples/epoll/c

examples: $(patsubst %/c,$(BUILD)/%,$(filter-out $(if $(filter linux,$(SYSTEM)),,$(LINUX_EXAMPLES)),$(wildcard examples/*/c)))

$(BUILD)/examples/%: examples/%/c/*.c $(BUILD)/libtpool.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $^ $(LDFLAGS) -o $@

test-examples:
	@set -e; for module in $(EXAMPLE_MODULES); do $(GO) -C $$module test -timeout 5m ./...; done

load-server:
	@examples/server/load.sh $(LOAD_SECONDS)
