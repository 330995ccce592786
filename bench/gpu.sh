#!/usr/bin/env bash
# Usage: BUNDLE/bench/gpu.sh [selftest] [models] [drafts] [train] [amica] [cached] [memcheck] [racecheck] [general] [refusals] [speed] [serve] [tiers]
# Runs the named checks and timings, or all, on this machine's GPU, from a folder that
# scripts/bundle made. The last four need NumPy, and up to 43 GB in the temporary folder. Timings
# are beside llama.cpp if LLAMA_CPP_BIN names the folder of its llama-bench and llama-server.
# HEARTH_TEST_DEVICE=vulkan runs them through Vulkan, but for those that are about CUDA itself.
# shellcheck disable=SC2317  # the parts are called by name
set -uo pipefail
bundle=$(dirname "$(dirname "$(readlink -f "$0")")")
own_libraries=${LD_LIBRARY_PATH:-}
device=${HEARTH_TEST_DEVICE:-cuda}
export HEARTH_TEST_DEVICE=$device HEARTH_TEST_FIXTURES=$bundle/tests RC_PARAMS=seed=1 GTEST_BRIEF=1
hearth=$bundle/bin/hearth

# Usage: part_selftest [WRAPPER...]
part_selftest() {
  "$@" "$hearth" selftest --device "$device" 2>&1 | awk '!/ ok .* ok$/'
}

part_models() {
  local tests=$bundle/bin/tests failed=0
  "$tests/test_compute" --gtest_filter='Long/*:*HandOffs*:*LargeProducts*' || failed=1
  "$tests/test_models" --gtest_filter='Tiny/Architectures.*:FlashNext.*:DeepSeek.*:Vision.*:Embedders.Match*:Embedders.Give*' ||
    failed=1
  "$tests/test_engine" --gtest_filter="*/$device:*DecodedRow*:SeenImages.*:JobsWithImages.*:*VisionTower*:-*CachedExperts*" ||
    failed=1
  return "$failed"
}

# With CHAT_MODEL naming a real GGUF, it also times that with drafts and without.
part_drafts() {
  "$bundle/bin/tests/test_models" --gtest_filter='*Guesses*' &&
    "$bundle/bin/tests/test_engine" --gtest_filter='*Draft*:*HeadInBatches*:-*reference:*OnDisk*' || return
  [[ ${CHAT_MODEL:-} ]] || return 0
  python3 "$bundle/bench/drafts.py" "$CHAT_MODEL" --device "$device" \
    --hearth "$bundle/hearth" ${LLAMA_CPP_BIN:+--llama-server "$LLAMA_CPP_BIN/llama-server"}
}

# With TRAIN_DATA naming some text, it also times autoresearch's default model beside PyTorch.
part_train() (
  "$bundle/bin/tests/test_train_run" || return
  "$bundle/bin/tests/test_train_exchange" --gtest_filter='Random/*:Devices/*' || return
  [[ ${TRAIN_DATA:-} ]] || return 0
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  train=("$hearth" train "$TRAIN_DATA" --device "$device" --steps 40 --set evaluation.tokens=524288)
  "${train[@]}" --out "$folder/rows" --dump-rows &&
    python3 "$bundle/bench/train_peer.py" --rows "$folder/rows" &&
    "${train[@]}" --out "$folder/run" --json
)

# Those against the Fortran program's results need HEARTH_TEST_DATA.
part_amica() {
  "$bundle/bin/tests/test_amica_passes" && "$bundle/bin/tests/test_amica_fit" &&
    python3 "$bundle/bench/amica.py" --hearth "$bundle/hearth" \
      --channels 128 --device "$device" --iterations 300
}

part_memcheck() {
  local wrapper=(compute-sanitizer --tool memcheck --error-exitcode 1)
  part_selftest "${wrapper[@]}" &&
    "${wrapper[@]}" "$bundle/bin/tests/test_compute" --gtest_filter='*LargeProducts*'
}

# The first letters of the checks' names, of which none starts another.
check_groups() {
  "$hearth" selftest --device "$device" --precision fast |
    sed -En 's/ +fast .*//; T; s/^embed.*/embed/; s/^(.{12}).*/\1/; p' |
    awk '!seen[$0]++ && (NR == 1 || index($0, last) != 1) { print; last = $0 }'
}

# It takes seconds for each check, so they run side by side, and no deadline can be tested. An empty
# file hides cuBLASLt, in whose own kernels it reports races.
part_racecheck() (
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  touch "$folder"/libcublasLt.so.{12,13}
  export LD_LIBRARY_PATH=$folder${own_libraries:+:$own_libraries}
  check_groups | sed 's/^hand-off$/hand-off, not/' | tac |
    xargs --delimiter='\n' --max-args=1 --max-procs=12 \
      compute-sanitizer --tool racecheck --error-exitcode 1 "$hearth" selftest --device "$device" --only
)

# The driver compiles the build's PTX. That for sm_75 is what an RTX 20 runs, and for sm_86 an RTX 30.
# On Vulkan, the portable shaders are what a Mac runs.
part_general() (
  if [[ $device == vulkan ]]; then
    export HEARTH_VULKAN_PORTABLE=1
    part_selftest && part_models
    return
  fi
  export CUDA_FORCE_PTX_JIT=1
  "$hearth" selftest --device "$device" --precision fast 2>&1 | grep -E 'sm_(75|86) kernels' ||
    { echo 'build with -DHEARTH_CUDA_ARCHITECTURES="75-virtual;90-real", for sm_90' && return 1; }
  part_selftest && part_models
)

# Usage: expect STATUS PATTERN COMMAND...
# The command must exit with that status, and a line of its standard error must match.
expect() {
  local said status=0
  said=$("${@:3}" 2>&1 >/dev/null) || status=$?
  echo "$said"
  [[ $status == "$1" ]] && grep -Eq -- "$2" <<<"$said" && return
  echo "expected status $1 and '$2', but got status $status from: ${*:3}"
  return 1
}

part_refusals() (
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  python3 "$bundle/bench/synth_gguf.py" llama-1b --layers 2 --vocab 512 -o "$folder/m.gguf" || return
  run=("$hearth" eval "$folder/m.gguf" --tokens '1,2,3')
  hidden=(env CUDA_VISIBLE_DEVICES= "${run[@]}")
  no_gpu='shows no GPU; check .*CUDA_VISIBLE_DEVICES'
  failed=0
  expect 0 'on cuda' "${run[@]}" --device auto || failed=1
  expect 0 "using the CPU: .*$no_gpu" "${hidden[@]}" --device auto || failed=1
  expect 1 "$no_gpu" "${hidden[@]}" --device cuda || failed=1
  expect 1 'there is no GPU 63' "${run[@]}" --device cuda:63 || failed=1
  expect 0 'on cpu.*because it needs .* --vram allows' "${run[@]}" --vram 16MiB --device auto ||
    failed=1
  expect 1 'does not fit in .* of GPU memory; use ' "${run[@]}" --vram 16MiB --device cuda ||
    failed=1
  return "$failed"
)

# Usage: beside_llama SCRIPT ARGUMENT...
beside_llama() {
  LD_LIBRARY_PATH=$LLAMA_CPP_BIN${own_libraries:+:$own_libraries} \
    python3 "$bundle/bench/$1" --hearth "$bundle/hearth" "${@:2}"
}

part_speed() (
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  models=()
  for preset in qwen35moe-35b qwen3-8b; do
    models+=("$folder/$preset.gguf")
    python3 "$bundle/bench/synth_gguf.py" "$preset" -o "${models[-1]}" &
  done
  wait
  for model in "${models[@]}"; do
    "$hearth" bench "$model" --device "$device" -p 0 --verify 4 || return
  done
  if [[ -n ${LLAMA_CPP_BIN:-} ]]; then
    beside_llama compare.py --only gpu --device "$device" \
      --llama-bench "$LLAMA_CPP_BIN/llama-bench" "${models[@]}"
    return
  fi
  for model in "${models[@]}"; do
    "$hearth" bench "$model" --device "$device" -p 4096 -n 128 &&
      "$hearth" bench "$model" --device "$device" -p 0 -n 128 --depth 16384 || return
  done
)

part_serve() (
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  python3 "$bundle/bench/synth_gguf.py" qwen35moe-35b --layers 16 -o "$folder/m.gguf" &
  failed=0
  tests="*Picking*/$device:*SameReply*:*Recovering*:Batching.*:IdleState.*:Scheduling.*"
  tests+=':*Reusing*:CachedState.*:CachedConversation.*:SharingAPool.*'
  timeout 120 "$bundle/bin/tests/test_engine" --gtest_filter="$tests" || failed=1
  wait $! || return
  options=("$folder/m.gguf" --device "$device" --runs 1 --tokens 256)
  if [[ -f ${LLAMA_CPP_BIN:-/none}/llama-server ]]; then
    beside_llama serve.py --llama-server "$LLAMA_CPP_BIN/llama-server" "${options[@]}" || failed=1
  else
    python3 "$bundle/bench/serve.py" --hearth "$hearth" "${options[@]}" || failed=1
  fi
  return "$failed"
)

part_cached() { "$bundle/bin/tests/test_engine" --gtest_filter="*CachedExperts*/$device"; }

part_tiers() (
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  python3 "$bundle/bench/synth_gguf.py" qwen35moe-35b --skew -o "$folder/skewed.gguf" &
  python3 "$bundle/bench/synth_gguf.py" qwen35moe-35b -o "$folder/even.gguf" && wait $! || return
  if [[ -n ${LLAMA_CPP_BIN:-} ]]; then
    beside_llama vram.py --device "$device" --llama-bin "$LLAMA_CPP_BIN" "$folder"/*.gguf
  else
    python3 "$bundle/bench/vram.py" --device "$device" --hearth "$hearth" "$folder"/*.gguf
  fi
)

of_cuda=(memcheck racecheck refusals)
[[ $device == cuda ]] || of_cuda=()
(($# > 0)) || set -- selftest models drafts train amica cached general "${of_cuda[@]}" speed serve tiers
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
