#!/usr/bin/env bash
# Usage: tests/scripts/systems.sh [BASH]
# Runs scripts/hearth as on other systems, whose tools are played by stand-ins that log their calls.
# Nothing is installed or compiled. BASH may be a build of 3.2, which is what macOS has.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
shell=${1:-$BASH}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Usage: stand_in NAME [BODY]
stand_in() {
  printf '#!/bin/sh\necho "%s $*" >>"%s/calls"\n%s\n' "$1" "$work" "${2:-}" >"$work/bin/$1"
  chmod +x "$work/bin/$1"
}

# Usage: new_machine UNAME
# It has a fresh checkout, and of this machine's programs only the few that both systems have.
new_machine() {
  rm -rf "${work:?}"/*
  mkdir -p "$work"/{bin,"my hearth"/{cmake,src,web}}
  cp -R "$checkout"/{scripts,CMakeLists.txt} "$work/my hearth/"
  for tool in awk cat chmod env find getconf grep mkdir mv perl readlink touch tr; do
    ln -s "$(command -v $tool)" "$work/bin/"
  done
  stand_in uname "echo $1"
  stand_in cmake
  stand_in ninja "printf '#!/bin/sh\necho ran \"\$@\"' >\"\$4/hearth\"; chmod +x \"\$4/hearth\""
}

# shellcheck disable=SC2016  # the stand-ins expand these
new_mac() {
  new_machine Darwin
  stand_in xcode-select
  stand_in sysctl 'case $2 in hw.memsize) echo 8589934592 ;; hw.logicalcpu) echo 8 ;; esac'
  stand_in brew '[ $1 != list ] || printf "%s\n" boost fmt-extra cmake'
  stand_in npm 'at="$3/node_modules/@highlightjs/cdn-assets"; mkdir -p "$at"; echo "var hljs" >"$at/highlight.min.js"'
}

# Usage: new_debian GLSLC_VERSION
new_debian() {
  new_machine Linux
  stand_in dpkg-query
  stand_in sudo 'exec "$@"'
  stand_in apt-get
  stand_in apt-cache "printf '  Candidate: %s\n' '$1' 1.3"
}

# Usage: run_hearth EXPECTED_STATUS [ARGUMENT...]
run_hearth() {
  local status=0
  : >"$work/calls"
  PATH=$work/bin "$shell" "$work/my hearth/scripts/hearth" "${@:2}" >"$work/out" 2>"$work/err" ||
    status=$?
  ((status == $1)) || fail "the status is $status, not $1"
}

fail() {
  echo "${FUNCNAME[2]}: $1" >&2
  tail -n +1 "$work"/{out,err,calls} >&2
  exit 1
}
has() { grep -qE -- "$2" "$work/$1" || fail "$1 lacks $2"; }
lacks() { ! grep -qE -- "$2" "$work/$1" || fail "$1 has $2"; }

a_first_build_on_a_mac_installs_what_is_missing() {
  new_mac
  run_hearth 0 run "a b"
  has out '^ran run a b$'
  has calls '^brew install ninja .* fmt .* molten-vk shaderc vulkan-headers vulkan-loader$'
  lacks calls '^brew install.*(boost|cmake|-dev)'
  has calls '^npm install .*--ignore-scripts.* katex@'
  has "my hearth/build/page-libraries/node_modules/@highlightjs/cdn-assets/highlight.global.js" 'globalThis'
  has calls '^ninja -j 4 '
  run_hearth 0
  lacks calls '^(brew|ninja)'
  touch -t 200001010000 "$work/my hearth/build/.last-build-began"
  run_hearth 0
  has calls '^ninja'
  lacks calls '^npm'
}

a_mac_is_told_what_it_lacks() {
  new_mac
  stand_in brew "[ \$1 = list ] || { echo no such formula; exit 1; }"
  run_hearth 1
  has err 'no such formula'
  has err 'run: brew install cmake'
  # On a real Mac the script would find the real one.
  if [[ ! -x /opt/homebrew/bin/brew ]]; then
    rm "$work/bin/brew"
    run_hearth 1
    has err 'https://brew.sh'
  fi
  stand_in xcode-select 'exit 2'
  run_hearth 1
  has err 'xcode-select --install'
}

a_mac_builds_without_the_page_if_npm_fails() {
  new_mac
  stand_in npm 'exit 1'
  run_hearth 0
  has err 'without the web page'

  new_mac
  rm "$work/bin/npm"
  stand_in brew 'case "$*" in install*node*) exit 1 ;; esac'
  run_hearth 0
  has err 'without the web page'
}

a_mac_holds_the_lock_while_it_builds() {
  new_mac
  stand_in cmake "perl -e 'open F, shift; print flock(F, 6) ? q(free) : q(held)' '$work/my hearth/build/.lock' >'$work/lock'"
  run_hearth 0
  has lock held
}

windows_is_pointed_to_wsl2() {
  for name in MINGW64_NT-10.0-26100 MSYS_NT-10.0 CYGWIN_NT-10.0; do
    new_machine $name
    run_hearth 1
    has err 'wsl --install'
    lacks calls '^cmake'
  done
}

debian_gets_glslc_only_where_it_is_offered() {
  new_debian 2023.2
  run_hearth 0
  has calls '^apt-get install .*--no-install-recommends.* glslc libvulkan-dev'
  new_debian '(none)'
  run_hearth 0
  has calls '^apt-get install .* libfmt-dev'
  lacks calls '^apt-get.*glslc'
  has err 'without glslc'
}

a_first_build_on_a_mac_installs_what_is_missing
a_mac_is_told_what_it_lacks
a_mac_builds_without_the_page_if_npm_fails
a_mac_holds_the_lock_while_it_builds
windows_is_pointed_to_wsl2
debian_gets_glslc_only_where_it_is_offered
echo "The scripts do as they should on macOS, Windows and Debian"
