# make install        the headers, the libraries, tpool.pc and the CMake package, in $(DESTDIR)$(PREFIX)
# make test-outside   uses the installed library and the Go module from outside the checkout

PREFIX ?= /usr/local
INCLUDEDIR ?= $(PREFIX)/include
LIBDIR ?= $(PREFIX)/lib
INSTALL ?= install
SHARED := $(BUILD)/$(SHARED_LIBRARY)

.PHONY: install test-outside

# On macOS the version goes before the suffix, and a program finds the library through a run path.
ifeq ($(suffix $(SHARED)),.dylib)
shared_name = libtpool.$(1).dylib
loader_name = @rpath/$(call shared_name,$(MAJOR))
pc_rpath = -Wl,-rpath,$${libdir}
else
shared_name = libtpool.so.$(1)
loader_name = $(call shared_name,$(MAJOR))
endif

# In terms of the prefix where possible, so that pkg-config can relocate it.
pc_path = $(subst $(PREFIX)/,$${prefix}/,$(1))

# Installs packaging/$(1).in as $(2)/$(1) below LIBDIR.
install_template = sed -e 's|@VERSION@|$(VERSION)|; s|@MAJOR@|$(MAJOR)|; s|@PREFIX@|$(PREFIX)|' \
	-e 's|@SHARED_NAME@|$(call shared_name,$(VERSION))|; s|@LOADER_NAME@|$(loader_name)|' \
	-e 's|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@PC_INCLUDEDIR@|$(call pc_path,$(INCLUDEDIR))|' \
	-e 's|@LIBDIR@|$(LIBDIR)|; s|@PC_LIBDIR@|$(call pc_path,$(LIBDIR))|; s|@PC_RPATH@|$(pc_rpath)|; s| *$$||' \
	packaging/$(1).in >'$(BUILD)/$(1)' && \
	$(INSTALL) -m 644 '$(BUILD)/$(1)' '$(DESTDIR)$(LIBDIR)/$(2)/$(1)' && $(RM) '$(BUILD)/$(1)'

# mkdir, because install -d would change the mode of a folder that exists.
install: all
	$(if $(filter /%,$(firstword $(PREFIX)/)),,$(error PREFIX must be an absolute path, not "$(PREFIX)"))
	umask 022 && mkdir -p '$(DESTDIR)$(INCLUDEDIR)' '$(DESTDIR)$(LIBDIR)/pkgconfig' '$(DESTDIR)$(LIBDIR)/cmake/tpool'
	$(INSTALL) -m 644 csrc/tpool.h csrc/tpool.hpp '$(DESTDIR)$(INCLUDEDIR)'
	$(INSTALL) -m 644 $(BUILD)/libtpool.a '$(DESTDIR)$(LIBDIR)'
	$(INSTALL) -m 755 $(SHARED) '$(DESTDIR)$(LIBDIR)/$(call shared_name,$(VERSION))'
	ln -sf $(call shared_name,$(VERSION)) '$(DESTDIR)$(LIBDIR)/$(call shared_name,$(MAJOR))'
	ln -sf $(call shared_name,$(MAJOR)) '$(DESTDIR)$(LIBDIR)/$(notdir $(SHARED))'
	$(call install_template,tpool.pc,pkgconfig)
	$(call install_template,tpoolConfig.cmake,cmake/tpool)
	$(call install_template,tpoolConfigVersion.cmake,cmake/tpool)

test-outside:
	test/outside/c.sh
	GO=$(GO) test/outside/go.sh
