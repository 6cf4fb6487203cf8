# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash disable=SC2034
# What the scripts share: the versions, the cache, progress and privilege.

KERNEL_SERIES=(6.18 6.19 7.0 7.1 7.2 7.3)
OLDEST_SERIES=${KERNEL_SERIES[0]}
NEWEST_SERIES=${KERNEL_SERIES[-1]}
DEBIAN_SUITE=trixie
FOREIGN_ARCHITECTURES=(arm64 s390x)

SCRIPTS=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
CHECKOUT=$(dirname "$SCRIPTS")
CACHE=$(readlink -m "${RUST_UNWIND_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rust_unwind}")
export RUST_UNWIND_CACHE=$CACHE
MODULE_PACKAGES=$CHECKOUT/packaging/module-packages.txt

say() { printf '%s\n' "$*" >&2; }

die() {
	say "${0##*/}: $*"
	exit 125
}

# is_at_least VERSION LEAST
is_at_least() { printf '%s\n' "$2" "$1" | sort -CV; }

# A short name for the bytes on standard input.
digest() { sha256sum | cut -c1-12; }

# What is built from this checkout.
TARGET_DIR=$CACHE/target-$(echo "$CHECKOUT" | digest)

# Sets all that the scripts know about one architecture.
select_architecture() {
	case $1 in
	x86_64) kernel_arch=x86 debian_arch=amd64 cpu=x86_64 image=arch/x86/boot/bzImage ;;
	arm64) kernel_arch=arm64 debian_arch=arm64 cpu=aarch64 image=arch/arm64/boot/Image ;;
	s390x) kernel_arch=s390 debian_arch=s390x cpu=s390x image=arch/s390/boot/bzImage ;;
	*) die "unknown architecture '$1': use x86_64, arm64 or s390x" ;;
	esac
	kbuild=(ARCH="$kernel_arch")
	cross='' binaries=$TARGET_DIR/release
	[ "$1" != x86_64 ] || return 0
	cross=$cpu-linux-gnu-
	kbuild+=(CROSS_COMPILE="$cross")
	binaries=$TARGET_DIR/$cpu-unknown-linux-gnu/release
}

# select_kernel FLAVOUR [SERIES]: adds what that kernel needs to what select_architecture has set.
select_kernel() {
	series=${2:-$NEWEST_SERIES}
	[[ " ${KERNEL_SERIES[*]} " == *" $series "* ]] || die "unknown series '$series': use one of ${KERNEL_SERIES[*]}"
	[ "$cpu" != s390x ] || is_at_least "$series" 7.2 || die "Linux $series has no Rust on s390x: use 7.2 or newer"
	case $1 in
	test) return ;;
	# Rust and KASAN go together only under clang.
	debug) kbuild+=(CC=clang) ;;
	rt) ;;
	stock) [ "$series" = "$NEWEST_SERIES" ] || die "the stock kernel is of Linux $NEWEST_SERIES only" ;;
	*) die "there is no '$1' kernel: use test, debug, rt or stock" ;;
	esac
	[ -z "$cross" ] || die "the $1 kernel is for x86_64 only"
}

# enter_toolchain KERNEL CMD...: goes on as CMD in the toolchain root, unless this is there already.
# The stock kernel and its module come from another root, which can be entered only from outside.
enter_toolchain() {
	[ -z "${RUST_UNWIND_ROOT-}" ] || return 0
	if [ "$1" = stock ]; then
		RUST_UNWIND_STOCK=$("$SCRIPTS/build-stock" </dev/null) || exit
		export RUST_UNWIND_STOCK
	fi
	exec "$SCRIPTS/toolchain" -- "${@:2}"
}

project_version() { sed -n 's/^version = "\(.*\)"/\1/p' "$CHECKOUT/userspace/Cargo.toml"; }

# Of a kernel's tree: what `uname -r` says there, and its version, such as 7.3.4.
kernel_release() { sed -n 's/^#define UTS_RELEASE "\(.*\)"/\1/p' "$1/include/generated/utsrelease.h"; }
kernel_version() { sed -n 's|^# Linux/[^ ]* \([0-9.]*\).* Kernel Configuration$|\1|p' "$(kernel_config "$1")"; }

# The path of a tree's configuration. The headers of `make bindeb-pkg` leave it to the image's package.
kernel_config() { if [ -e "$1/.config" ]; then echo "$1/.config"; else echo "/boot/config-$(kernel_release "$1" 2>/dev/null)"; fi; }

# kernel_option TREE NAME: the value of CONFIG_NAME, if it is set.
kernel_option() { sed -n "s/^CONFIG_$2=\"\?\([^\"]*\)\"\?\$/\1/p" "$(kernel_config "$1")"; }

# The argument, if any, that gives make the kind of compiler and linker that built a tree.
kernel_tools() {
	case $(kernel_option "$1" CC_IS_CLANG),$(kernel_option "$1" LD_IS_LLD) in
	y,y) echo "LLVM=${LLVM:-1}" ;;
	y,) echo CC=clang ;;
	,y) echo LD=ld.lld ;;
	esac
}

# Names what a kernel's tree lacks for the module.
check_kernel() {
	local option version rustc
	[ -e "$(kernel_config "$1")" ] || die "$1 is not a configured kernel tree: it has no .config"
	version=$(kernel_version "$1")
	is_at_least "${version:-$OLDEST_SERIES}" "$OLDEST_SERIES" ||
		die "$1 is Linux $version, and the module needs $OLDEST_SERIES or newer"
	for option in RUST MODULES PERF_EVENTS STACKTRACE TRACEPOINTS; do
		[ -n "$(kernel_option "$1" $option)" ] || die "$1 is configured without CONFIG_$option"
	done
	rustc=$(kernel_option "$1" RUSTC_VERSION)
	[ "${rustc:-108500}" -ge 108500 ] || die "$1 was built with a Rust older than 1.85, which the module needs"
}

# The lines of a list, without comments and blank lines.
entries() { sed -e 's/ *#.*//' -e '/^$/d' "$@"; }

# apt-get for the chosen architecture, with its state in the current folder and without privilege.
private_apt() {
	apt-get -o Dir::State="$PWD" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD" \
		-o APT::Architecture="$debian_arch" -o APT::Architectures="$debian_arch" \
		-o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 "$@"
}

# Gets a password, if one is needed, after saying what for. Sets SUDO to the prefix to use.
need_root() {
	SUDO=()
	[ "$(id -u)" = 0 ] && return
	command -v sudo >/dev/null || die "root is needed to $1, and there is no sudo: run this as root"
	say "Using sudo to $1."
	sudo true || die "sudo refused: run this as root"
	SUDO=(sudo)
}

# step TITLE ESTIMATED_SECONDS CMD...: runs CMD quietly, with a progress line; shows its log on failure.
step() {
	local title=$1 estimate=$2 log ticker status=0 start=$SECONDS
	shift 2
	log=$(mktemp)
	say "==> $title (about $(duration "$estimate"))"
	tick "$estimate" "$log" &
	ticker=$!
	"$@" >"$log" 2>&1 </dev/null || status=$?
	kill "$ticker" 2>/dev/null
	wait "$ticker" 2>/dev/null || true
	[ -t 2 ] && printf '\r\033[K' >&2
	if [ "$status" != 0 ]; then
		tail -n 40 "$log" >&2
		die "failed: $title. The whole log is in $log"
	fi
	rm -f "$log"
	say "    done in $(duration $((SECONDS - start)))"
}

# build_quietly FILE TITLE ESTIMATED_SECONDS CARGO...: only the first build of FILE is long enough for a progress line.
build_quietly() {
	if [ -e "$1" ]; then
		"${@:4}" --quiet >&2 </dev/null || die "failed: $2"
	else
		step "${@:2}"
	fi
}

duration() { if [ "$1" -lt 90 ]; then echo "$1 s"; else echo "$((($1 + 30) / 60)) min"; fi; }

tick() {
	local start=$SECONDS elapsed line
	while sleep 1 9>&- && kill -0 $$ 2>/dev/null; do
		elapsed=$((SECONDS - start))
		line="    $(duration $elapsed) of about $(duration "$1"): $(tail -n 1 "$2" | tr -cd '[:print:]' | cut -c1-50)"
		if [ -t 2 ]; then
			printf '\r\033[K%s' "$line" >&2
		elif [ $((elapsed % 60)) = 0 ]; then
			say "$line"
		fi
	done >/dev/null
}

# cached DIR FUNCTION: has FUNCTION fill DIR, once. The marker is written last and under a lock,
# so an interrupted or concurrent build is never taken for a finished one.
cached() {
	[ -e "$1/.complete" ] && return
	mkdir -p "$(dirname "$1")"
	(
		flock -n 9 || { say "==> Waiting for another build of $1" && flock 9; }
		[ -e "$1/.complete" ] && exit
		"$2" "$1"
		sync -f "$1"
		touch "$1/.complete"
	) 9>"$1.lock"
}

# conda_package DIR PACKAGE: installs it from conda-forge into DIR, once.
conda_package() {
	local package=$2
	# shellcheck disable=SC2317
	install_package() {
		command -v micromamba >/dev/null || die "$package comes from conda-forge, which needs micromamba on PATH"
		rm -rf "$1"
		step "Installing $package" 20 micromamba create --yes --prefix "$1" --override-channels --channel conda-forge "$package"
	}
	cached "$1" install_package
}

# The fuzz targets are built with the versions that runwind has. Cargo adds what only they need.
lock_fuzz_project() { cp -u "$CHECKOUT/userspace/Cargo.lock" "$CHECKOUT/userspace/dev/fuzz/"; }
