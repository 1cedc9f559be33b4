CFLAGS ?= -O2 -g -Wall -Wextra

my_function.so: my_function.c
	$(CC) $(CFLAGS) -Iinclude -shared -fPIC -pthread -o $@ $^ $(LDLIBS)
