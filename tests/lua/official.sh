#!/usr/bin/env bash
# Runs Lua's official test suite, file by file, in every compiler mode.
#
#   tests/lua/official.sh DIRECTORY [FILE...]
#
# DIRECTORY is testes/ of github.com/lua/lua at v5.4.8. SONDE is the executable (default:
# build/sonde), MODES lists the compiler modes, and SONDE_OPTIONS holds additional options.
set -euo pipefail

# Line numbers of the assertions that depend on PUC-Rio bytecode; see docs/lua.md. They are disabled
# in a temporary copy of the file.
declare -A bytecode_lines=([calls]="475 478" [db]="207 411 419 686")

if [[ ! -f ${1-}/all.lua ]]; then
  echo "usage: $0 DIRECTORY [FILE...], where DIRECTORY is testes/ of Lua 5.4.8" >&2
  exit 2
fi
sonde=$(realpath "${SONDE:-$(dirname "${BASH_SOURCE[0]}")/../../build/sonde}")
cd "$1"
files=("${@:2}")
if ((${#files[@]} == 0)); then
  files=(attrib bitwise calls closure constructs coroutine cstack db errors events files gc gengc
    goto literals locals math nextvar pm sort strings tpack utf8 vararg)
fi
temp_directory=$(mktemp -d)
trap 'rm -r "$temp_directory"' EXIT

failure_count=0
for file in "${files[@]%.lua}"; do
  path=$file.lua note=
  if [[ -v bytecode_lines[$file] ]]; then
    path=$temp_directory/$file.lua note=" except lines ${bytecode_lines[$file]}"
    cp "$file.lua" "$path"
    for line in ${bytecode_lines[$file]}; do
      sed -i -E "${line}s/\b(assert|test)\(/pcall(/" "$path"
    done
  fi
  for mode in ${MODES:-off on eager}; do
    if output=$(timeout 600 "$sonde" run "--compiler=$mode" -e '_U=true _soft=true _port=true' \
      "$path" 2>&1 </dev/null); then
      echo "ok      $file ($mode)$note"
    else
      echo "FAILED  $file ($mode), status $?"
      tail -n 12 <<<"$output" | sed 's/^/        /'
      failure_count=$((failure_count + 1))
    fi
  done
done
((failure_count == 0))
