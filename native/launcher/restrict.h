/*
 * `launcher --restrict FD (read-only NAME | mask PATH)...` does the kernel's part of a live update,
 * in the mount namespace FD of a running fs service, which is confined and cannot do it itself.
 */
#pragma once

_Noreturn void restrict_main(int argc, char **argv);
