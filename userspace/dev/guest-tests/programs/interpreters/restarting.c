// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Starts Python again and again. Each life runs the same script but for a name, which it then passes to access. */

#include <Python.h>

int main(void)
{
	for (int life = 0; life < 8; life++) {
		char script[128];

		snprintf(script, sizeof(script), "import os\ndef life%d(): os.access('life%d', 0)\nlife%d()", life, life, life);
		Py_Initialize();
		if (PyRun_SimpleString(script) || Py_FinalizeEx())
			return 1;
	}
	return 0;
}
