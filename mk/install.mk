# make install        the header, the libraries, tpool.pc and the CMake package, in $(DESTDIR)$(PREFIX)
# make test-outside   uses the installed library and the Go module from outside the checkout

PREFIX ?= /usr/local
INCLUDEDIR ?= $(PREFIX)/include
LIBDIR ?= $(PREFIX)/lib
INSTALL ?= install

.PHONY: install test-outside

# In terms of the prefix where possible, so that pkg-config can relocate it.
pc_path = $(subst $(PREFIX)/,$${prefix}/,$(1))

# Installs packaging/$(1).in as $(2)/$(1) below LIBDIR.
install_template = sed -e 's|@VERSION@|$(VERSION)|; s|@MAJOR@|$(MAJOR)|; s|@PREFIX@|$(PREFIX)|' \
	-e 's|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@PC_INCLUDEDIR@|$(call pc_path,$(INCLUDEDIR))|' \
	-e 's|@LIBDIR@|$(LIBDIR)|; s|@PC_LIBDIR@|$(call pc_path,$(LIBDIR))|' packaging/$(1).in >'$(BUILD)/$(1)' && \
	$(INSTALL) -D -m 644 '$(BUILD)/$(1)' '$(DESTDIR)$(LIBDIR)/$(2)/$(1)' && $(RM) '$(BUILD)/$(1)'

install: all
	$(if $(filter /%,$(firstword $(PREFIX)/)),,$(error PREFIX must be an absolute path, not "$(PREFIX)"))
	$(INSTALL) -D -m 644 csrc/tpool.h '$(DESTDIR)$(INCLUDEDIR)/tpool.h'
	$(INSTALL) -D -m 644 $(BUILD)/libtpool.a '$(DESTDIR)$(LIBDIR)/libtpool.a'
	$(INSTALL) -m 755 $(BUILD)/libtpool.so '$(DESTDIR)$(LIBDIR)/libtpool.so.$(VERSION)'
	ln -sf libtpool.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/libtpool.so.$(MAJOR)'
	ln -sf libtpool.so.$(MAJOR) '$(DESTDIR)$(LIBDIR)/libtpool.so'
	$(call install_template,tpool.pc,pkgconfig)
	$(call install_template,tpoolConfig.cmake,cmake/tpool)
	$(call install_template,tpoolConfigVersion.cmake,cmake/tpool)

test-outside:
	test/outside/c.sh
	GO=$(GO) test/outside/go.sh
