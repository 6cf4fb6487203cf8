// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A Node add-on that exports one function, which calls its argument. Node's headers need not be installed. */

#include <stddef.h>

int napi_get_cb_info(void *env, void *info, size_t *count, void **arguments, void **self, void **data);
int napi_call_function(void *env, void *self, void *function, size_t count, void **arguments, void **result);
int napi_create_function(void *env, const char *name, size_t length, void *(*call)(void *, void *), void *data,
			 void **result);

static void *call_back(void *env, void *info)
{
	void *function, *self, *result = NULL;
	size_t count = 1;

	napi_get_cb_info(env, info, &count, &function, &self, NULL);
	napi_call_function(env, self, function, 0, NULL, &result);
	return result;
}

void *napi_register_module_v1(void *env, void *exports)
{
	napi_create_function(env, "", 0, call_back, NULL, &exports);
	return exports;
}
