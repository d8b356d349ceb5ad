#include "process/image.h"

#include "files/regular.h"
#include "text.h"

enum {
    FIRST_READ_SIZE = 1024 /* a script's first line, or the headers of nearly any program */
};

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t';
}

static char *skip_blanks(char *text) {
    while (is_blank(*text)) {
        text++;
    }
    return text;
}

static void prepend(struct script_prefix *prefix, const char *word) {
    for (size_t i = prefix->count++; i > 0; i--) {
        prefix->words[i] = prefix->words[i - 1];
    }
    prefix->words[0] = word;
}

/* Splits "#!interpreter rest of the line" in place and puts the one or two words in front. */
static long take_script_line(char *line, struct script_prefix *prefix) {
    char *end = line;
    while (*end && *end != '\n' && end < line + SCRIPT_LINE_SIZE - 1) {
        end++;
    }
    bool cut_short = *end && *end != '\n';
    char *interpreter = skip_blanks(line + 2);
    char *after = interpreter;
    while (after < end && !is_blank(*after)) {
        after++;
    }
    if (after <= interpreter || (cut_short && after == end)) {
        return -ENOEXEC;
    }
    while (end > after && is_blank(end[-1])) {
        end--;
    }
    *end = '\0';
    if (after < end) {
        prepend(prefix, skip_blanks(after));
    }
    *after = '\0';
    prepend(prefix, interpreter);
    return 0;
}

long elf_read(struct description *file, struct elf_file *elf) {
    const Elf64_Ehdr *header = &elf->header;
    long size = regular_read_at(file, elf, FIRST_READ_SIZE, 0);
    if (size < (long)sizeof *header) {
        return size < 0 ? size : -ENOEXEC;
    }
    size_t segments_size = header->e_phnum * sizeof *elf->segments;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_machine != EM_X86_64 ||
        (header->e_type != ET_EXEC && header->e_type != ET_DYN) ||
        header->e_phentsize != sizeof *elf->segments || header->e_phnum == 0 ||
        header->e_phnum > MAX_PROGRAM_HEADERS) {
        return -ENOEXEC;
    }
    /* Nearly always they follow the header, and have been read with it. */
    size -= (long)sizeof *header;
    if (header->e_phoff != sizeof *header || size < (long)segments_size) {
        size = regular_read_at(file, elf->segments, segments_size, (int64_t)header->e_phoff);
    }
    return size < (long)segments_size ? -ENOEXEC : 0;
}

static long open_executable(const struct path *path, int flags, struct description **file) {
    long result = path_open(path, flags | OPEN_FOR_EXECUTION, 0, file);
    if (result == 0 && (*file)->kind != KIND_FILE) {
        result = -EACCES;
    }
    return result;
}

static long prepare_interpreter(struct description *program, const Elf64_Phdr *segment) {
    char name[PATH_MAX];
    if (segment->p_filesz < 2 || segment->p_filesz > sizeof name ||
        regular_read_at(program, name, segment->p_filesz, (int64_t)segment->p_offset) !=
            (long)segment->p_filesz ||
        name[segment->p_filesz - 1] != '\0') {
        return -ENOEXEC;
    }
    DECLARE_PATH(path);
    AUTO_RELEASE struct description *interpreter = NULL;
    struct elf_file elf;
    long result = path_take(&path, AT_FDCWD, (guest_ptr)name, 0);
    result = result < 0 ? result : open_executable(&path, O_RDONLY, &interpreter);
    if (result < 0 || elf_read(interpreter, &elf) < 0) {
        return result < 0 ? result : -ELIBBAD;
    }
    descriptor_replace(ANCHOR_NEXT_INTERPRETER, interpreter, false);
    return 0;
}

/* Returns 0 for a program, which is then prepared, or 1 for a script, whose first line is stored.
 */
static long prepare_file(const struct path *path, int flags, char line[SCRIPT_LINE_SIZE + 1]) {
    AUTO_RELEASE struct description *file = NULL;
    struct elf_file elf;
    long result = open_executable(path, flags, &file);
    if (result < 0) {
        return result;
    }
    memset(&elf, 0, SCRIPT_LINE_SIZE);
    result = elf_read(file, &elf);
    if (result == -ENOEXEC && memcmp(&elf, "#!", 2) == 0) {
        memcpy(line, &elf, SCRIPT_LINE_SIZE);
        line[SCRIPT_LINE_SIZE] = '\0';
        return 1;
    }
    descriptor_replace(ANCHOR_NEXT_INTERPRETER, NULL, false);
    for (int i = 0; result == 0 && i < elf.header.e_phnum; i++) {
        if (elf.segments[i].p_type == PT_INTERP) {
            result = prepare_interpreter(file, &elf.segments[i]);
            break;
        }
    }
    if (result == 0) {
        descriptor_replace(ANCHOR_NEXT_PROGRAM, file, false);
    }
    return result;
}

static long prepare_script_interpreter(struct script_prefix *prefix,
                                       char line[SCRIPT_LINE_SIZE + 1]) {
    DECLARE_PATH(path);
    long result = path_take(&path, AT_FDCWD, (guest_ptr)prefix->words[0], 0);
    return result < 0 ? result : prepare_file(&path, O_RDONLY, line);
}

static void remember_name(const char *name) {
    struct process_record *record = current_process()->record;
    struct text path = text_in(record->program_path, sizeof record->program_path);
    text_add(&path, name);
    const char *last = name + strlen(name);
    while (last > name && last[-1] != '/') {
        last--;
    }
    memset(record->program_name, 0, sizeof record->program_name);
    memcpy(record->program_name, last, smaller(strlen(last), sizeof record->program_name - 1));
}

long image_prepare(const struct path *path, int open_flags, const char *name,
                   struct script_prefix *prefix) {
    char too_deep[SCRIPT_LINE_SIZE + 1];
    prefix->count = 0;
    long result = prepare_file(path, open_flags, prefix->lines[0]);
    if (result == 1) {
        prepend(prefix, name);
    }
    for (int depth = 1; result == 1; depth++) {
        if (depth > MAX_SCRIPT_DEPTH) {
            return -ELOOP;
        }
        result = take_script_line(prefix->lines[depth - 1], prefix);
        if (result == 0) {
            result = prepare_script_interpreter(
                prefix, depth < MAX_SCRIPT_DEPTH ? prefix->lines[depth] : too_deep);
        }
    }
    if (result == 0) {
        remember_name(name);
    }
    return result;
}
