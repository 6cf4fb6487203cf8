// SPDX-License-Identifier: GPL-2.0 OR MIT

// What storm.c loads and unloads.
#include "work.h"

FN void call_back(int (*function)(int))
{
	function(4);
	spin();
}
