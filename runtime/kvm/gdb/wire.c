#include "kvm/gdb/wire.h"

#include "ipc/pinned_fds.h"
#include "kvm/host.h"

#include <asm/ioctls.h>

enum {
    INTERRUPT = 3,
    NOTHING_YET = -1,
    GONE = -2,
};

static struct {
    uint8_t bytes[PAGE_BYTES];
    size_t size;
    size_t taken;
    bool has_ended;
} input;

static char packet[PACKET_SIZE];

void wire_watch(bool is_watched) {
    int setting = is_watched;
    host(SYS_ioctl, DEBUGGER_FD, FIONBIO, &setting);
    host(SYS_ioctl, DEBUGGER_FD, FIOASYNC, &setting);
}

static int next_byte(void) {
    while (input.taken == input.size && !input.has_ended) {
        long size = host(SYS_read, DEBUGGER_FD, input.bytes, sizeof input.bytes);
        if (size == -EAGAIN) {
            return NOTHING_YET;
        }
        input.has_ended = size <= 0 && size != -EINTR;
        input.size = size > 0 ? (size_t)size : 0;
        input.taken = 0;
    }
    return input.has_ended ? GONE : input.bytes[input.taken++];
}

bool wire_was_interrupted(void) {
    int byte;
    do {
        byte = next_byte();
    } while (byte >= 0 && byte != INTERRUPT);
    return byte != NOTHING_YET;
}

static void write_all(const char *bytes, size_t size) {
    while (size > 0 && !input.has_ended) {
        long written = host(SYS_write, DEBUGGER_FD, bytes, size);
        input.has_ended = written < 0 && written != -EINTR;
        bytes += written > 0 ? written : 0;
        size -= written > 0 ? (size_t)written : 0;
    }
}

/* Reads what follows a '$'. Says whether it was whole. */
static bool read_packet(struct request *request) {
    size_t size = 0;
    uint8_t sum = 0;
    for (int byte; (byte = next_byte()) != '#'; sum += (uint8_t)byte) {
        if (byte < 0 || size == sizeof packet) {
            return false;
        }
        packet[size++] = (char)byte;
    }
    *request = (struct request){packet, packet + size};
    char digits[2];
    digits[0] = (char)next_byte();
    digits[1] = (char)next_byte();
    uint8_t stated;
    return take_byte(&(struct request){digits, digits + sizeof digits}, &stated) && stated == sum;
}

bool wire_receive(struct request *request) {
    for (int byte; (byte = next_byte()) >= 0;) {
        if (byte == '$') {
            bool is_whole = read_packet(request);
            write_all(is_whole ? "+" : "-", 1);
            if (is_whole) {
                return true;
            }
        }
    }
    return false;
}

/* A socket loses nothing, so GDB's acknowledgement is not waited for. */
void wire_send(const struct reply *reply) {
    uint8_t sum = 0;
    for (size_t i = 0; i < reply->size; i++) {
        sum += (uint8_t)reply->bytes[i];
    }
    write_all("$", 1);
    write_all(reply->bytes, reply->size);
    write_all((const char[]){'#', hex_digit(sum >> 4), hex_digit(sum)}, 3);
}
