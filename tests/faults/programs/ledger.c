// `ledger FILE WORD` listens on port 8000. It appends each client's line to the file, and then
// acknowledges it with the word.
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static void serve(int client, int file, const char *word) {
    char line[64];
    ssize_t size = read(client, line, sizeof line);
    if (size > 0 && write(file, line, (size_t)size) == size) {
        dprintf(client, "%s", word);
    }
}

int main(int count, char **arguments) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(8000)};
    int file = count == 3 ? open(arguments[1], O_WRONLY | O_CREAT | O_APPEND, 0644) : -1;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (file < 0 || listener < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
        bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0) {
        perror("ledger");
        return 1;
    }
    for (;;) {
        int client = accept(listener, NULL, NULL);
        if (client >= 0) {
            serve(client, file, arguments[2]);
            close(client);
        }
    }
}
