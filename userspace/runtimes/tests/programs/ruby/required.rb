# SPDX-License-Identifier: GPL-2.0 OR MIT
# Notes its stack while noted.rb requires it.

File.readable_real?(note("required"))
