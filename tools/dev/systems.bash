# Shared by the commands that test on other systems. They run in the repository's top folder.

systems=$PWD/build-systems
mkdir -p "$systems"

# The tests of the runtimes that need only compilers, Python and other allocators.
# shellcheck disable=SC2034
runtime_tests=(
  process preload/{process,own-operators.test,sampled-figures.c,sampling.c,unseen-free.c}
  linked/{errors.c,exact-counts.c,interface.cc,libc-accesses.c,memory.c} hints/{attached,library}.test
  service/{attach,built-in,unharmed}.test tool/released-formats.test
)

# Runs a command, and hides CMake's and Ninja's progress lines.
quietly() { "$@" | { grep -vE '^(-- |\[[0-9]+/[0-9]+\] |ninja: (no work|Entering))' || true; }; }

# choose_debian 11 | 13 | unstable: sets `suite`, `root` and `build` for the functions below.
# shellcheck disable=SC2034
choose_debian() {
  local -A suites=([11]=bullseye [13]=trixie [unstable]=sid)
  suite=${suites[$1]:?no such system: $1} root=$systems/debian-$1-root build=$systems/debian-$1
}

# Creates the Debian chroot unless it exists.
prepare_debian() {
  if [[ ! -e $root/.made ]]; then
    rm -rf "$root"
    debootstrap --variant=minbase "$suite" "$root" > /dev/null
    printf '#!/bin/sh\nexit 101\n' > "$root/usr/sbin/policy-rc.d" && chmod +x "$root/usr/sbin/policy-rc.d"
    touch "$root/.made"
  fi
  # The chroot fetches packages with this system's settings.
  apt-config dump Acquire::http Acquire::Check-Valid-Until > "$root/etc/apt/apt.conf.d/50host"
}

# Runs a command in the chroot. The mounts last only as long as the command.
inside() {
  # shellcheck disable=SC2016
  unshare --mount bash -ec 'root=$1 && shift && mkdir -p "$root$PWD" "$root/host"
    mount --rbind "$root" "$root" && mount --bind "$PWD" "$root$PWD" && mount -o bind,ro / "$root/host"
    for folder in dev proc sys; do mount --rbind "/$folder" "$root/$folder"; done
    mkdir -p "$root/old" && pivot_root "$root" "$root/old"
    exec env -i -C "$PWD" PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root "$@"' - "$root" "$@"
}
