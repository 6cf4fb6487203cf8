// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A program that embeds Python, and is called back by it. */

#include <Python.h>

#include "work.h"

static PyObject *host_callback(PyObject *self, PyObject *arguments)
{
	work();
	Py_RETURN_NONE;
}

int main(void)
{
	static PyMethodDef methods[] = { { "callback", host_callback, METH_NOARGS }, {} };

	Py_Initialize();
	PyModule_AddFunctions(PyImport_AddModule("__main__"), methods);
	return PyRun_SimpleString("def script():\n\tcallback()\nscript()") || Py_FinalizeEx();
}
