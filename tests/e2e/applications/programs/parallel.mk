# The targets `all` and `meeting` work in a second make, which gets its jobs from the first one's job server.
SELF := $(lastword $(MAKEFILE_LIST))
NUMBERS = 1 2 3 4 5 6

.PHONY: all meeting left right
.SECONDARY:

all:
	@$(MAKE) -f $(SELF) sum

sum: main.o $(NUMBERS:%=part%.o)
	@echo linking; gcc $^ -o $@

%.o: %.c
	@echo compiling $<; gcc -c $< -o $@

part%.c:
	@echo 'int part$* = $*;' >$@

main.c:
	@echo 'extern int printf(const char *, ...) $(NUMBERS:%=, part%);' >$@
	@printf '%s\n' 'int main(void) { printf("%d\n", 0 $(NUMBERS:%=+ part%)); }' >>$@

meeting:
	@$(MAKE) -f $(SELF) left right

# Neither ends before the other has begun, so their lines would mix.
left right:
	@echo $@ arrives; touch $@.here; timeout 20 sh -c 'until [ -e left.here -a -e right.here ]; do sleep 0.01; done'
	@echo $@ leaves
