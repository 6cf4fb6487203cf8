// SPDX-License-Identifier: GPL-2.0 OR MIT

// Forks, vforks and execs. It fails if a child does not come to its own exit.
#include <sys/wait.h>
#include <unistd.h>

static int has_exited(pid_t child)
{
	int status;

	return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7;
}

int main(int argc, char **argv)
{
	pid_t child;

	if (argc > 1)
		return 0;
	if ((child = fork()) == 0)
		_exit(7);
	if (!has_exited(child))
		return 1;
	if ((child = vfork()) == 0)
		_exit(7);
	if (!has_exited(child) || getppid() <= 0)
		return 2;
	return execl(argv[0], argv[0], "again", NULL);
}
