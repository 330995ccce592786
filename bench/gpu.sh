#!/usr/bin/env bash
# Usage: BUNDLE/bench/gpu.sh [selftest] [models] [memcheck] [racecheck] [general] [speed]
# Runs the named checks and timings, or all, on this machine's GPU, from a folder that
# scripts/bundle made. `speed` needs NumPy and 27 GB in the temporary folder.
# shellcheck disable=SC2317  # the parts are called by name
set -uo pipefail
bundle=$(dirname "$(dirname "$(readlink -f "$0")")")
export LD_LIBRARY_PATH="$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export HEARTH_TEST_DEVICE=cuda HEARTH_TEST_FIXTURES=$bundle/tests RC_PARAMS=seed=1 GTEST_BRIEF=1
hearth=$bundle/bin/hearth

# Usage: part_selftest [WRAPPER...]
part_selftest() {
  "$@" "$hearth" selftest --device cuda 2>&1 | awk '!/ ok .* ok$/'
}

part_models() {
  "$bundle/bin/tests/test_models" --gtest_filter='Tiny/Architectures.*' &&
    "$bundle/bin/tests/test_engine" --gtest_filter='*/cuda:*DecodedRow*'
}

part_memcheck() { part_selftest compute-sanitizer --tool memcheck --error-exitcode 1; }
part_racecheck() { part_selftest compute-sanitizer --tool racecheck --error-exitcode 1; }

# The driver compiles the build's PTX. If that is for sm_75 alone, this is what an RTX 20 runs.
part_general() (
  export CUDA_FORCE_PTX_JIT=1
  "$hearth" selftest --device cuda --precision fast 2>&1 | grep 'sm_75 kernels' ||
    { echo 'build with -DHEARTH_CUDA_ARCHITECTURES="75-virtual;90-real", for sm_90' && return 1; }
  part_selftest && part_models
)

part_speed() (
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  for preset in qwen3-8b qwen35moe-35b; do
    model=$folder/$preset.gguf
    python3 "$bundle/bench/synth_gguf.py" "$preset" -o "$model" &&
      "$hearth" bench "$model" --device cuda -p 4096 -n 128 &&
      "$hearth" bench "$model" --device cuda -p 0 -n 128 --depth 16384 || return
  done
)

(($# > 0)) || set -- selftest models memcheck racecheck general speed
status=0
for part in "$@"; do
  declare -F "part_$part" >/dev/null || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
done
for part in "$@"; do
  echo "== $part"
  start=$SECONDS
  outcome=passed
  "part_$part" || { outcome=FAILED && status=1; }
  echo "== $part $outcome in $((SECONDS - start)) s"
done
exit $status
