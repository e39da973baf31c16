#!/usr/bin/env bash
# Usage: run.sh BUILD HOST...
#
# Runs each unmodified Debian HOST with stock Lua and then under `sonde exec`. Checks that the outputs
# are equal, and that the report has branch coverage of the host's script. Each HOST has a function
# in hosts.sh.
set -euo pipefail
build=$(realpath "$1")
inputs=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
scratch=$(mktemp -d)
server_pid=
trap '[[ -z $server_pid ]] || kill "$server_pid"; rm -rf "$scratch"' EXIT
chmod 755 "$scratch" # a server may change its user
exec 3>&2            # the errors of this script, while stderr is a host's output

fail() {
  echo "hosts: $*" >&3
  exit 1
}

# shellcheck source=tests/hosts/debian/hosts.sh
source "$inputs/hosts.sh"

# run_host HOST OUTPUT [PREFIX...]: runs HOST in a new directory that has a copy of its script.
run_host() {
  rm -rf "$scratch/work"
  mkdir -m 777 "$scratch/work"
  cd "$scratch/work"
  if [[ -e $inputs/$1.lua ]]; then install -m 644 "$inputs/$1.lua" .; fi
  "run_$1" "${@:3}" >"$2" 2>&1
  cd "$scratch"
}

check_host() {
  local report=$scratch/$1.info record
  run_host "$1" "$scratch/expected"
  run_host "$1" "$scratch/actual" "$build/sonde" exec "--coverage=$report" --
  [[ -s expected ]] || fail "$1 printed nothing"
  diff expected actual | head -n 20 >&2 || fail "the output of $1 differs from that with stock Lua"
  record=$(sed -n "/^SF:.*$1[^/]*\.lua$/,/^end_of_record/p" "$report")
  grep -q '^BRH:[1-9]' <<<"$record" || fail "the report of $1 has no covered branch of its script"
  if declare -F "check_$1_report" >/dev/null; then "check_$1_report" "$record"; fi
  echo "ok $1: $(wc -l <actual) lines of output, $(grep -E '^(BR|L)[FH]:' <<<"$record" | xargs)"
}

for host in "${@:2}"; do check_host "$host"; done
