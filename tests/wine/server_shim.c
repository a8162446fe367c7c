/* Keeps Wine 8's server from spinning. It is loaded with LD_PRELOAD.
 *
 * When a process is killed while it polls a socket, the server can go on polling that socket for
 * ever. It finds the socket at its end in every round, takes a whole core and answers slowly. */
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A socket that the server is not spinning on is found at its end only a few times. */
enum { ENDS_OF_A_LEAKED_SOCKET = 200, MOST_DESCRIPTORS = 65536 };

static unsigned ends_seen[MOST_DESCRIPTORS];
static int poller = -1;

int epoll_create(int size)
{
    return poller = epoll_create1(0);
}

ssize_t recv(int socket, void *buffer, size_t size, int flags)
{
    ssize_t count = recvfrom(socket, buffer, size, flags, NULL, NULL);
    if (count == 0 && socket < MOST_DESCRIPTORS && ++ends_seen[socket] == ENDS_OF_A_LEAKED_SOCKET)
        syscall(SYS_epoll_ctl, poller, EPOLL_CTL_DEL, socket, NULL);
    return count;
}

/* A socket that was set aside comes back if the server wants something new of it. */
int epoll_ctl(int set, int change, int descriptor, struct epoll_event *event)
{
    if (descriptor < MOST_DESCRIPTORS && ends_seen[descriptor] >= ENDS_OF_A_LEAKED_SOCKET) {
        ends_seen[descriptor] = 0;
        syscall(SYS_epoll_ctl, set, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){0});
        change = change == EPOLL_CTL_ADD ? EPOLL_CTL_MOD : change;
    }
    return syscall(SYS_epoll_ctl, set, change, descriptor, event);
}

int close(int descriptor)
{
    if (descriptor >= 0 && descriptor < MOST_DESCRIPTORS)
        ends_seen[descriptor] = 0;
    return syscall(SYS_close, descriptor);
}
