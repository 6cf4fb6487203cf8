// SPDX-License-Identifier: GPL-2.0 OR MIT

// Functions, types and variables whose names are nearly or wholly those of others. Each value of
// PART makes one object file.
#include "common.h"

struct Cache { struct Impl; Impl *impl; };
struct Queue { class Impl; Impl *impl; };
namespace one { struct State; }
namespace two { struct State; }
extern Queue queue;
extern two::State *state;

#if PART == 1
struct Cache::Impl { long pad[4], count; } cache_impl;
namespace one { struct State { long pad, level; } state; long limit = 1; }
#elif PART == 2
struct Queue::Impl { long count; } queue_impl{42};
Queue queue{&queue_impl};
namespace two { struct State { long level; } own{7}; long limit = 2; }
two::State *state = &two::own;
#else
APART void f(char *) { sink = 1; }
APART void f(char const *) { sink = 2; }
APART void f(char **) { sink = 3; }
APART void f(char, int) { sink = 4; }
APART void g(char const *) { sink = 5; }

struct Base {
	long id;
	virtual ~Base();
	static void operator delete(void *) { sink = 0; }
};
DESTRUCTOR Base::~Base() { sink = id; }

namespace two {
APART void push(Queue *queue, State *state) { asm volatile("" : : "r"(queue), "r"(state)); }
}

int main()
{
	f((char *)0), f(""), f((char **)0), f('a', 1), g("");
	two::push(&queue, state);
	static union Room { Base base; Room() : base() {} ~Room() {} } first, second;
	Base *volatile deleted = &first.base, *volatile destroyed = &second.base;
	deleted->id = 1, destroyed->id = 2;
	delete deleted;
	destroyed->~Base();
}
#endif
