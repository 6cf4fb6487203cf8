// SPDX-License-Identifier: GPL-2.0 OR MIT

module program

go 1.18
