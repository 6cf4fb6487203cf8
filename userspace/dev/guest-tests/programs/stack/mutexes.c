// SPDX-License-Identifier: GPL-2.0 OR MIT

// Three threads in a deadlock, one that waits behind it, one for a mutex that main holds, and one for
// a condition. The argument is the kind of all mutexes. Each thread is named after its part.
#include <pthread.h>
#include <string.h>

#include "work.h"

enum { FIRST, SECOND, THIRD, MAINS, CONDITIONS, COUNT };

static pthread_mutex_t mutexes[COUNT];
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t all_hold;

static const struct part {
	const char *name;
	int holds, wants;
} parts[] = {
	{ "first", FIRST, SECOND }, { "second", SECOND, THIRD }, { "third", THIRD, FIRST },
	{ "behind", -1, SECOND },   { "patient", -1, MAINS },	 { "idle", CONDITIONS, -1 },
};
#define PARTS (sizeof(parts) / sizeof(*parts))

static FN void *play(void *argument)
{
	const struct part *part = argument;

	pthread_setname_np(pthread_self(), part->name);
	if (part->holds >= 0)
		pthread_mutex_lock(&mutexes[part->holds]);
	pthread_barrier_wait(&all_hold);
	if (part->wants >= 0)
		pthread_mutex_lock(&mutexes[part->wants]);
	else
		pthread_cond_wait(&never, &mutexes[part->holds]);
	abort();
}

int main(int argc, char **argv)
{
	pthread_mutexattr_t kind;
	pthread_t thread;

	pthread_mutexattr_init(&kind);
	if (!strcmp(argv[1], "recursive"))
		pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
	if (!strcmp(argv[1], "robust"))
		pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	for (int i = 0; i < COUNT; i++)
		CHECK(!pthread_mutex_init(&mutexes[i], &kind));
	pthread_mutex_lock(&mutexes[MAINS]);
	pthread_barrier_init(&all_hold, NULL, PARTS + 1);
	for (unsigned int i = 0; i < PARTS; i++)
		CHECK(!pthread_create(&thread, NULL, play, (void *)&parts[i]));
	pthread_barrier_wait(&all_hold);
	say_ready();
	pause();
	return 0;
}
