# shellcheck shell=bash
# What the scripts share: installing packages, and building. It is sourced, with $root set to the
# checkout. Nothing here reads standard input or writes to standard output.

build=${root:?}/build
build_packages=(
  ca-certificates cmake g++ ninja-build pkgconf
  libboost-dev libcli11-dev libcurl4-openssl-dev libedit-dev libfmt-dev libpcre2-dev libssl-dev
  libsnappy-dev libtomlplusplus-dev liburing-dev libutf8proc-dev libzstd-dev nlohmann-json3-dev
  libeigen3-dev libmatio-dev zlib1g-dev
  libjs-highlight.js libjs-katex libjs-markdown-it
)
# shellcheck disable=SC2034  # for the scripts that build tests
test_packages=(libgmock-dev libgtest-dev librapidcheck-dev)

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*" && exit 1; }
have() { command -v "$1" >/dev/null; }

# Usage: install_packages NAME...
# Installs those that are missing. Without apt it only notes their names, for `configure` to give.
install_packages() {
  if ! have apt-get || ! have dpkg-query; then
    unchecked_packages="${unchecked_packages:-} $*"
    return
  fi
  local installed package missing=() sudo=()
  installed=$(dpkg-query --show --showformat='${db:Status-Status}:${Package};')
  # Either flavour of libcurl will do, and installing one would remove the other.
  installed=${installed//libcurl4-gnutls-dev/libcurl4-openssl-dev}
  for package in "$@"; do
    [[ ";$installed" == *";installed:$package;"* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  local install=(apt-get install --yes --no-install-recommends --no-remove "${missing[@]}")
  if ((EUID != 0)); then
    have sudo || die "packages are missing, and so is sudo; as root, run:" \
      "apt-get update && ${install[*]}"
    sudo=(sudo)
  fi
  say "Installing with ${sudo[*]:+sudo }apt-get: ${missing[*]}"
  # One broken source fails the update, though the others may have all that we need.
  quietly ${sudo[@]+"${sudo[@]}"} apt-get update || true
  quietly ${sudo[@]+"${sudo[@]}"} env DEBIAN_FRONTEND=noninteractive "${install[@]}" \
    -o DPkg::Lock::Timeout=300 || die "cannot install the packages; as root, run: ${install[*]}"
}

# Usage: install_python_packages VENV REQUIREMENTS_FILE
install_python_packages() {
  cmp --silent "$2" "$1/requirements.txt" && return
  install_packages python3-venv
  say "Installing the Python packages of $2 into $1"
  quietly python3 -m venv "$1" || die "cannot create $1; it needs Python 3.11 or later"
  quietly "$1/bin/python" -m pip install --requirement "$2" || die "cannot install $2"
  cp "$2" "$1/requirements.txt"
}

# Usage: install_conda_packages FOLDER LIST_FILE
install_conda_packages() {
  cmp --silent "$2" "$1/packages.txt" && return
  have micromamba || die "micromamba is missing; it installs the programs of $2"
  say "Installing the programs of $2 into $1"
  rm -rf "$1"
  quietly micromamba create --yes --prefix "$1" --channel conda-forge --file "$2" ||
    die "cannot install $2"
  cp "$2" "$1/packages.txt"
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1 </dev/null) && return
  say "$output"
  return 1
}

# Runs a command while no other script is changing the build folder.
exclusively() {
  mkdir -p "$build"
  (
    if have flock && ! flock --nonblock 9; then
      # An up-to-date build holds the lock for a moment, which is not worth a word.
      flock --wait 2 9 || { say "Waiting for another build in $build" && flock 9; }
    fi
    "$@"
  ) 9>"$build/.lock" </dev/null >&2
}

# Succeeds if a folder has a Ninja build of this checkout, and not of one that was copied or moved.
is_configured() {
  [[ -f $1/build.ninja ]] && grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$1/CMakeCache.txt"
}

# Usage: configure FOLDER [CMAKE_OPTION...]
# Options that are not named keep the values that they have in the folder.
configure() {
  local folder=$1 tool fresh=
  shift
  local cure=${unchecked_packages:+"; install what Debian calls$unchecked_packages"}
  for tool in cmake ninja; do
    have $tool || die "$tool is missing$cure"
  done
  is_configured "$folder" || fresh=--fresh
  quietly cmake $fresh -S "$root" -B "$folder" -G Ninja "$@" ||
    die "CMake cannot set up $folder, for the reason above$cure"
}

# One compiler a core, but no more than there is memory for, in the machine or in its container.
job_count() {
  local kib_per_job=1500000 jobs free limit file
  jobs=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
  free=$(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo 2>/dev/null) || true
  free=${free:-$((jobs * kib_per_job))}
  for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    if [[ -r $file ]] && read -r limit <$file && [[ $limit =~ ^[0-9]+$ ]]; then
      free=$((limit / 1024 < free ? limit / 1024 : free))
    fi
  done
  jobs=$((free / kib_per_job < jobs ? free / kib_per_job : jobs))
  echo $((jobs > 1 ? jobs : 1))
}

# Passes on Ninja's output, with its steps cut down to one line, or to none if it had no work.
show_progress() {
  local line begun='' open_line=''
  while IFS= read -r line; do
    case $line in
      'ninja: no work to do.' | 'ninja: Entering directory'* | '-- '*) ;;
      'step '*'Re-checking globbed directories'*) ;;
      'step '*)
        if [[ -t 2 ]]; then
          line=${line#step }
          printf '\rBuilding Hearth: %s\033[K' "${line%% *}"
          open_line=yes
        elif [[ ! $begun ]]; then
          echo "Building Hearth"
        fi
        begun=yes
        ;;
      *)
        printf '%s%s\n' "${open_line:+$'\n'}" "$line"
        open_line=
        ;;
    esac
  done
  [[ ! $open_line ]] || echo
}

# Usage: compile FOLDER [TARGET...]
compile() {
  NINJA_STATUS='step %f/%t ' ninja -j "$(job_count)" -C "$@" 2>&1 </dev/null | show_progress >&2 ||
    die "the build in $1 failed, for the reason above"
}

# Usage: build_everything [CMAKE_OPTION...]
build_everything() {
  install_packages "${build_packages[@]}"
  configure "$build" -DHEARTH_THIS_MACHINE=OFF "$@"
  compile "$build"
}
