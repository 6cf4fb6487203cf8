// SPDX-License-Identifier: GPL-2.0 OR MIT
// The native methods of Notes.java.
#include <jni.h>
#include <unistd.h>

JNIEXPORT void JNICALL Java_Notes_access(JNIEnv *env, jclass class, jstring path)
{
	const char *text = (*env)->GetStringUTFChars(env, path, NULL);

	access(text, F_OK);
	(*env)->ReleaseStringUTFChars(env, path, text);
}

JNIEXPORT void JNICALL Java_Notes_callBack(JNIEnv *env, jclass class, jobject callee)
{
	static jmethodID run;

	if (!run)
		run = (*env)->GetMethodID(env, (*env)->FindClass(env, "java/lang/Runnable"), "run", "()V");
	(*env)->CallVoidMethod(env, callee, run);
	// This keeps the call from being a jump.
	__asm__ volatile("");
}
