# make install, uninstall, deb, rpm and portable. docs/install.md describes them.

prefix ?= /usr/local
sysconfdir ?= $(if $(filter /usr /usr/local,$(prefix)),/etc,$(prefix)/etc)
PACKAGES ?= $(BUILD)

PACKAGING := config/packaging
SCRIPTS += config/completion/slotgpu \
	$(addprefix $(PACKAGING)/,files lifecycle.sh stage.sh deb rpm portable)
C_FILES += $(PACKAGING)/old_glibc.c

# What the scripts in this directory are told.
SETTINGS = BUILD='$(BUILD)' VERSION='$(VERSION)' JANSSON='$(JANSSON)' PACKAGES='$(PACKAGES)'

.PHONY: install uninstall deb rpm portable

install: all
install uninstall:
	@$(SETTINGS) $(PACKAGING)/files $@ '$(DESTDIR)' '$(prefix)' '$(sysconfdir)'

deb rpm: all
	@$(SETTINGS) $(PACKAGING)/$@

# The same objects, linked against an old glibc, so the link fails if they need anything newer.
portable: all
	@tests/sim/setup glibc217 old_libelf
	@$(SETTINGS) CC='$(CC)' OLD_LIBC='$(OLD_LIBC)' OLD_LIBELF='$(RIG_CACHE)/old_libelf' \
		$(PACKAGING)/portable $(TOOL) $(CORE) $(BUILD)/obj/version.o
