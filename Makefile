# make          builds ./ringtrain              make test       the tests (T=word runs those whose name has it)
# make run      builds it and trains LeNet      make test-full  the slow ones too, and those against PyTorch
# make dist     dist/ringtrain, with NVRTC in   make install    under DESTDIR and PREFIX; so does uninstall
# make clean    removes what was built          make compare    times PyTorch beside it on a GPU (T names sections)
# make fuzz     fuzzes each parser for FUZZ_SECONDS, with clang (T names targets)
# make memcheck, make racecheck    the tests that need a GPU, under that tool of compute-sanitizer (T as for test)
#
# SANITIZE=address,undefined or SANITIZE=thread builds into a folder of its own. WERROR=1 makes warnings errors.
# MPI=1 builds with MPICC (mpicc), for mpirun and srun. docs/install.md has the rest.

MAKEFLAGS += --no-print-directory
ifeq ($(MAKELEVEL)$(filter clean,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc 2>/dev/null || echo 2)
endif
comma := ,
override MPI := $(filter-out 0 no,$(MPI))
BUILD ?= build$(if $(MPI),/mpi)$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))

PREFIX ?= /usr/local
PYTHON ?= python3
FUZZ_SECONDS ?= 300
NVRTC_DIR ?= $(or $(CUDA_HOME),/usr/local/cuda)

MPICC ?= mpicc
ifneq ($(MPI),)
override CC := $(if $(shell command -v $(firstword $(MPICC))),$(MPICC), \
    $(error no $(MPICC): load the site's MPI module, or install libopenmpi-dev))
endif

CFLAGS ?= -O2
ALL_CFLAGS = -std=c11 -D_GNU_SOURCE -I. -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
    $(if $(WERROR),-Werror) $(if $(SANITIZE),-g -fsanitize=$(SANITIZE) -fno-sanitize-recover=all) \
    $(FEATURES) $(CPPFLAGS) $(CFLAGS)
LIBS = $(CODEC_LIBS) $(NVRTC_ARCHIVES) -ldl -lm

# $(call found,header,library) is "yes" where a program that uses both can be built.
found = $(shell echo 'int main(void) { return 0; }' | $(CC) $(CPPFLAGS) -include stdio.h -include $(1) -x c - \
    $(LDFLAGS) $(call linked,$(2)) -lm -pthread -o /dev/null 2>/dev/null && echo yes)
linked = $(if $(STATIC),-Wl$(comma)-Bstatic $(1) -Wl$(comma)-Bdynamic,$(1))

# $(call codec,NAME,header,package) is NAME where it builds with NAME_LIBS, unless NAME=no was given.
codec = $(if $(filter no,$($(1))),,$(if $(call found,$(2),$($(1)_LIBS)),$(1),$(if $(STATIC), \
    $(error no static $(1) library: install $(3), or leave it out with $(1)=no))))

# A static library needs those that it calls to be named too, and pkg-config knows which they are.
needing = $(1) $(if $(STATIC),$(filter-out -lm -lpthread -pthread,$(shell pkg-config --static --libs $(2) 2>/dev/null)))
PNG_LIBS := -lpng $(if $(STATIC),-lz)
JPEG_LIBS := -ljpeg
ZLIB_LIBS := -lz
GIF_LIBS := -lgif
UNICODE_LIBS := -lutf8proc
WEBP_LIBS := $(call needing,-lwebpdemux -lwebp,libwebpdemux)
TIFF_LIBS := $(call needing,-ltiff,libtiff-4) $(if $(STATIC),-lstdc++)
CODECS := $(call codec,PNG,png.h,libpng-dev) $(call codec,JPEG,jpeglib.h,libjpeg-dev) \
    $(call codec,TIFF,tiffio.h,libtiff-dev and pkg-config) $(call codec,WEBP,webp/demux.h,libwebp-dev) \
    $(call codec,GIF,gif_lib.h,libgif-dev) $(call codec,BMP,stb/stb_image.h,libstb-dev) \
    $(call codec,ZLIB,zlib.h,zlib1g-dev) $(call codec,UNICODE,utf8proc.h,libutf8proc-dev)
FEATURES := $(CODECS:%=-DHAVE_%) $(if $(STATIC),-DSTATIC_NVRTC) $(if $(MPI),-DHAVE_MPI)
CODEC_LIBS := $(call linked,$(foreach name,$(CODECS),$($(name)_LIBS)))

# STATIC is set only by `make dist`.
archive = $(or $(firstword $(wildcard $(foreach folder,. lib64 lib targets/*/lib,$(NVRTC_DIR)/$(folder)/$(1)))), \
    $(error no $(1) in $(NVRTC_DIR): set NVRTC_DIR, as docs/install.md explains))
NVRTC_ARCHIVES := $(if $(STATIC), \
    $(foreach name,nvrtc nvrtc-builtins nvptxcompiler,$(call archive,lib$(name)_static.a)) \
    $(wildcard $(shell $(CC) -print-file-name=libstdc++.a)))

files = $(sort $(foreach pattern,$(2),$(wildcard $(addsuffix /$(pattern),$(1) $(addsuffix /*,$(1))))))
SOURCES := $(call files,cli measure nn comm data runtime cu base,*.c)
TEST_SOURCES := $(call files,tests tests/runtime tests/shim,*.c)
EMBEDDED := $(call files,cu,*.cu *.cuh *.h) $(wildcard nn/models/*.model)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/embedded_files.o
TEST_OBJECTS := $(TEST_SOURCES:%.c=$(BUILD)/%.o)
FUZZ_PARTS := fuzz/% test data/samples data/pictures data/zips hard/launches nn/lab

.PHONY: all run test test-full memcheck racecheck fuzz compare dist install uninstall clean FORCE
all: ringtrain

# Its age says nothing: it may come from another build folder, such as the one without MPI.
ringtrain: $(BUILD)/ringtrain FORCE
	@cmp -s $< $@ || cp -f $< $@

run: ringtrain
	./ringtrain train

test: $(BUILD)/run-tests $(BUILD)/ringtrain
	$(BUILD)/run-tests $(T)

test-full: $(BUILD)/run-tests $(BUILD)/ringtrain
	@if $(PYTHON) -c 'import pytest, torch' 2>/dev/null; \
	 then RINGTRAIN_BINARY="$(abspath $(BUILD)/ringtrain)" $(PYTHON) -m pytest -q; \
	 else echo "skip  tests/peer: $(PYTHON) lacks pytest or torch"; fi
	$(BUILD)/run-tests --full $(T)
	@for mpi in $(if $(MPI)$(T),,openmpi mpich); do \
	   if command -v mpicc.$$mpi >/dev/null; \
	   then $(MAKE) MPI=1 MPICC=mpicc.$$mpi BUILD=build/$$mpi build/$$mpi/run-tests build/$$mpi/ringtrain && \
	        build/$$mpi/run-tests --full ranks/ || exit; \
	   else echo "skip  tests/ranks: no mpicc.$$mpi"; fi; done

memcheck racecheck: $(BUILD)/run-tests $(BUILD)/ringtrain
	tests/sanitize $(BUILD) $@ $(T)

# clang's check of pointers objects to NULL + 0, which is the end of every empty array here.
fuzz:
	$(MAKE) CC=clang CFLAGS="-O1 -fno-sanitize=pointer-overflow" SANITIZE=fuzzer-no-link,address,undefined \
	    BUILD=build/fuzz build/fuzz/fuzzer
	tests/fuzz/run build/fuzz $(FUZZ_SECONDS) $(T)

compare: $(BUILD)/ringtrain
	$(PYTHON) tests/peer/compare --binary $< --out $(BUILD)/compare $(T)

dist:
	$(MAKE) STATIC=1 BUILD=build/dist build/dist/ringtrain
	install -D -s build/dist/ringtrain dist/ringtrain

install: $(BUILD)/ringtrain
	$< --man > $(BUILD)/ringtrain.1
	install -D $< "$(DESTDIR)$(PREFIX)/bin/ringtrain"
	install -D -m 644 $(BUILD)/ringtrain.1 "$(DESTDIR)$(PREFIX)/share/man/man1/ringtrain.1"

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/ringtrain" "$(DESTDIR)$(PREFIX)/share/man/man1/ringtrain.1"

clean:
	rm -rf build dist ringtrain

$(BUILD)/ringtrain: $(BUILD)/main.o $(BUILD)/libringtrain.a
	@echo "LD $@"
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/run-tests: $(TEST_OBJECTS) $(BUILD)/libringtrain.a
	@echo "LD $@"
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

# libFuzzer brings its own main().
$(BUILD)/fuzzer: $(filter $(addprefix $(BUILD)/tests/,$(FUZZ_PARTS:=.o)),$(TEST_OBJECTS)) $(BUILD)/libringtrain.a
	@echo "LD $@"
	@$(CC) $(ALL_CFLAGS) -fsanitize=fuzzer $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/libringtrain.a: $(OBJECTS)
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/%.o: %.c $(BUILD)/settings
	@mkdir -p $(@D) && echo "CC $<"
	@$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

# The references are the simulator's arithmetic, so they are worth vectorising.
$(BUILD)/cu/%.o: ALL_CFLAGS += -O3 -fno-math-errno -fno-trapping-math -ffp-contract=fast

# Resizing must round as it does on the GPU.
$(BUILD)/cu/resize.o: ALL_CFLAGS += -ffp-contract=off

# Start-up waits for this loop over pixels.
$(BUILD)/data/statistics.o: ALL_CFLAGS += -O3

# The shim embeds the C++ that it puts around a kernel.
$(BUILD)/tests/shim/shim.o: $(call files,tests/shim,*.cuh)

# Kernel sources and built-in models travel inside the binary; runtime/embedded.h reads this table.
$(BUILD)/embedded_files.o: $(EMBEDDED) $(BUILD)/settings $(BUILD)/inputs
	@{ echo '#include "runtime/embedded.h"'; n=0; \
	   for file in $(EMBEDDED); do n=$$((n + 1)); echo "EMBED(file$$n, \"$$file\");"; done; \
	   echo 'const EmbeddedFile embedded_files[] = {'; n=0; \
	   for file in $(EMBEDDED); do n=$$((n + 1)); echo "{\"$$file\", file$$n},"; done; \
	   echo '{0, 0}};'; } | $(CC) $(ALL_CFLAGS) -x c -c - -o $@

# Each is rewritten only when its text changes. New flags then rebuild everything, and a removed file relinks.
remember = @mkdir -p $(@D) && echo '$(1)' | cmp -s - $@ || echo '$(1)' > $@
SETTINGS := $(CC) $(ALL_CFLAGS)
$(BUILD)/settings: FORCE
	$(call remember,$(SETTINGS))
$(BUILD)/inputs: FORCE
	$(call remember,$(SOURCES) $(TEST_SOURCES) $(EMBEDDED) $(LDFLAGS) $(LIBS))

-include $(OBJECTS:.o=.d) $(TEST_OBJECTS:.o=.d) $(BUILD)/main.d
