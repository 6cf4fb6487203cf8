# SPDX-License-Identifier: GPL-2.0 OR MIT

JAVA_SOURCES := ../../../runtimes/tests/programs/java
PROGRAMS += java/natives.so
$(OUT)/java/natives.so: $(wildcard $(JAVA_SOURCES)/*)
	CC=$(CC) $(JAVA_SOURCES)/build $(@D)
