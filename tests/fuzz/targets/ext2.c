/*
 * The fs service with an ext2 volume, from the opening of the image to its closing.
 *
 * The first step chooses an image, a user and the mount's options. Each further one is the guest's,
 * as in harness/requests.h, or does harm: it damages a structure of the image before fs starts, or
 * makes the host's disk fail from then on.
 *
 * Harm may end in any error, but in no crash and no hang. Without it, fs complains only of a full
 * volume, shows neither a hidden file nor what a free block has held, and leaves an image that is
 * marked as clean. For one such input in eight, `liteshield volume check` then has e2fsck confirm
 * that it is sound. A read-only mount never changes its image.
 */
#include "../harness/fs_child.h"
#include "../harness/isolation.h"
#include "../harness/volume_images.h"

#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/mounts/builder.h"
#include "lib/service/hash.h"
#include "optional/ext2/image.h"

#include <ext2fs/ext2_fs.h>
#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define IMAGE_PATH "/scratch/image"

enum {
    CHOICE_HAS_SMALL_CACHE = 1 << CHOICE_BITS,
    CHOICE_IMAGE_SHIFT = CHOICE_BITS + 1,
    STEP_FAIL_DISK = 0, /* Each other kind of own step is damage. */
    SCRATCH_SIZE = 64 * 1024 * 1024,
    SUPERBLOCK_START = 1024,
    INPUTS_PER_CHECK = 8,
    CHECKS_PER_CONFINED_CHECK = 4, /* Making its namespaces is slow. */
};

static struct volume_image *images;
static int image_fd;
static int image_changes;
static bool is_harmed;

/* Fs bounds its heap, so the library meets a failed allocation where a number is absurd. */
// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitiser's name
const char *__asan_default_options(void) {
    return "allocator_may_return_null=1:max_allocation_size_mb=64";
}

static void damage(const struct volume_image *image, struct input *step) {
    struct landmark landmark = image->landmarks[input_number(step, 1) % LANDMARK_COUNT];
    size_t offset = input_number(step, 2) % landmark.size;
    struct input bytes = input_part(step, landmark.size - offset);
    need(pwrite(image_fd, bytes.next, bytes.left, (off_t)(landmark.offset + offset)), "do damage");
}

static void prepare_image(const struct volume_image *image, const uint8_t *data, size_t size) {
    need(pwrite(image_fd, image->bytes, IMAGE_SIZE, 0) | ftruncate(image_fd, IMAGE_SIZE),
         "restore the image");
    struct steps steps = {.rest = {data, size}};
    struct input step;
    is_harmed = false;
    for (steps_next(&steps, &step); steps_next(&steps, &step);) {
        int kind = requests_take_own_kind(&step);
        is_harmed |= kind >= 0;
        if (kind > STEP_FAIL_DISK) {
            damage(image, &step);
        }
    }
    requests_may_read_secrets = is_harmed;
}

/* Writes to the image then fail from that offset on. */
static void take_own_step(unsigned kind, struct input *step) {
    rlim_t limit = (uint64_t)step_number(step) % IMAGE_SIZE;
    if (kind == STEP_FAIL_DISK) {
        need(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, LARGEST_FILE}), "limit files");
    }
}

/* What was stored through a mapping may find the volume full when fs ends. */
static void check_message(const char *text, size_t size) {
    static const char full[] = "volume " IMAGE_PATH ": No space left on device";
    expect(is_harmed || memmem(text, size, full, sizeof full - 1), text);
}

static bool has_image_changed(void) {
    char events[4096];
    return read(image_changes, events, sizeof events) > 0;
}

static bool is_marked_clean(void) {
    struct ext2_super_block super;
    need(pread(image_fd, &super, sizeof super, SUPERBLOCK_START), "read the superblock");
    return super.s_state == EXT2_VALID_FS;
}

static bool passes_check(bool is_confined, bool prints) {
    pid_t child = child_start(0);
    if (child == 0) {
        if (prints) {
            child_report_on_standard_error();
            need(dup2(STDERR_FILENO, STDOUT_FILENO), "keep the log");
        }
        layers.has_namespaces = is_confined;
        volumes_check_main(IMAGE_PATH, false);
    }
    return child_status(child) == 0;
}

static void check_now_and_then(const uint8_t *data, size_t size) {
    uint64_t hash = hash_bytes(HASH_START, (const char *)data, size) >> 32;
    bool is_confined = hash / INPUTS_PER_CHECK % CHECKS_PER_CONFINED_CHECK == 0;
    bool is_due = hash % INPUTS_PER_CHECK == 0 || !is_guided(); /* The short run checks all. */
    if (is_due && !passes_check(is_confined, false)) {
        passes_check(is_confined, true);
        expect(false, "e2fsck finds no fault");
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    isolate_with_programs();
    attach_mount(make_tmpfs("0755", SCRATCH_SIZE), AT_FDCWD, "/scratch");
    /* Shared memory has no page tables to copy at a fork. */
    images = mmap(NULL, IMAGE_COUNT * sizeof *images, PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    need(images == MAP_FAILED ? -1 : 0, "map memory");
    for (size_t i = 0; i < IMAGE_COUNT; i++) {
        volume_image_make(i, &images[i]);
    }
    image_fd = (int)need(open(IMAGE_PATH, O_RDWR | O_CREAT, 0644), "make the image");
    image_changes = (int)need(inotify_init1(IN_NONBLOCK), "watch the image");
    need(inotify_add_watch(image_changes, IMAGE_PATH, IN_MODIFY), "watch the image");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t choice = fs_child_choice(data, size);
    const struct stored_mount volume = {
        .spec = {MOUNT_EXT2, .data = IMAGE_PATH, .size = choice & CHOICE_HAS_SMALL_CACHE ? 1 : 0},
        .guest.take_own_step = take_own_step,
        .check_message = check_message,
    };
    prepare_image(&images[(choice >> CHOICE_IMAGE_SHIFT) % IMAGE_COUNT], data, size);
    has_image_changed();
    int status = fs_child_play(&volume, data, size);
    expect(status == 0 || status == EXIT_SANDBOX_FAILED, "fs ends, or fails with a message");
    if (choice & CHOICE_IS_READ_ONLY) {
        expect(!has_image_changed(), "a read-only mount leaves its image alone");
    } else if (!is_harmed) {
        expect(is_marked_clean(), "the image is closed cleanly");
        check_now_and_then(data, size);
    }
    return 0;
}
