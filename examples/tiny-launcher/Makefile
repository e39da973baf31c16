# The equivalent of CMakeLists.txt, using make and pkg-config.
TINY = ../../languages/tiny
VPATH = $(TINY) $(TINY)/parser
SONDE = pkg-config sonde-tools
CFLAGS = -O2 -MD -D_GNU_SOURCE -I$(TINY)/include $(shell $(SONDE) --cflags)
LDLIBS = $(shell $(SONDE) --libs) -Wl,-rpath,$(shell $(SONDE) --variable=libdir)
NODES = nodes.c
OTHERS = $(filter-out $(NODES),$(notdir $(wildcard $(VPATH:=/*.c))))

tiny: main.o $(OTHERS:.c=.o) tiny_module.o
	$(CC) -o $@ $^ $(LDLIBS)

# Node files are compiled to bitcode. sonde-embed links them and embeds a copy for the JIT compiler.
%.bc: %.c
	clang-22 $(CFLAGS) $(shell $(SONDE) --variable=bitcode_flags) -c -o $@ $<

tiny_module.o: $(NODES:.c=.bc)
	$(shell $(SONDE) --variable=bindir)/sonde-embed tiny_module tiny_module.bc $^
	clang-22 -O2 -fPIC -c -o $@ tiny_module.bc

# Dependency files, so that objects are rebuilt when Sonde's headers change.
-include $(wildcard *.d)
