/*
 * `liteshield exec` without Python, which takes far longer to start than the command does. This is
 * the client's side of liteshield/manager/connection.py, for the usual flags and a caller that is
 * plainly unconfined. liteshield/cli/execution.py does the rest, and words every refusal.
 */
#pragma once

/* Ends the process with the command's exit code. Returns if Python has to do it. */
void exec_in_named_sandbox(char **arguments);
