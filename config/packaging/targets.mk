# make install, uninstall, deb, rpm and portable. docs/install.md describes them.

prefix ?= /usr/local
sysconfdir ?= $(if $(filter /usr /usr/local,$(prefix)),/etc,$(prefix)/etc)
PACKAGES ?= $(BUILD)

PACKAGING := config/packaging
SCRIPTS += config/completion/slotgpu \
	$(addprefix $(PACKAGING)/,files lifecycle.sh notices portable stage debian/postinst debian/prerm debian/postrm)
C_FILES += $(PACKAGING)/old_glibc.c

.PHONY: install uninstall deb rpm portable portable-stacks

install: all
install uninstall:
	@BUILD='$(BUILD)' PACKAGED='$(PACKAGED)' $(PACKAGING)/files $@ '$(DESTDIR)' '$(prefix)' '$(sysconfdir)'

deb rpm portable: $(TOOL) $(STARTER) $(FRONT) $(BUILD)/libslotgpu.so
	@BUILD='$(BUILD)' VERSION='$(VERSION)' PACKAGES='$(PACKAGES)' CC='$(CC)' \
		OLD_LIBC='$(OLD_LIBC)' OLD_LIBELF='$(RIG_CACHE)/old_libelf' OLD_LIBZIP='$(RIG_CACHE)/old_libzip' \
		$(PACKAGING)/stage $@

portable: portable-stacks
portable-stacks:
	@tests/sim/setup glibc217 old_libelf old_libzip
