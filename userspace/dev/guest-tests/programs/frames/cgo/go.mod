// SPDX-License-Identifier: GPL-2.0 OR MIT

module cgo

go 1.21
