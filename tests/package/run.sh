#!/usr/bin/env bash
# Usage: run.sh BUILD. Tests each form of distribution: a relocated install, FetchContent, a .deb.
set -euo pipefail
build=$(realpath "$1")
project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  echo "package: $*" >&2
  exit 1
}

# expect_compiled OUTPUT COMMAND...: asserts that COMMAND prints OUTPUT, compiles code and reports
# full coverage.
expect_compiled() {
  local output
  output=$(SONDE_OPTIONS='--compiler=eager --compiler.log --coverage' "${@:2}" 2>messages) ||
    fail "${*:2}: $(<messages)"
  [[ $output == "$1" ]] || fail "${*:2} printed $output"
  if ! grep -q '^compiled ' messages || ! grep -q '100\.0%' messages; then
    fail "${*:2}: $(<messages)"
  fi
  echo "ok ${*:2}"
}

configure_and_build() {
  { cmake -G Ninja -S "$1" -B "$2" "${@:3}" && cmake --build "$2"; } >log 2>&1 || fail "$(<log)"
}

cmake --install "$build" --prefix first >/dev/null
mv first moved
prefix=$scratch/moved examples=$scratch/moved/share/doc/sonde/examples
PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name sonde.pc)")
export PKG_CONFIG_PATH
libdir=$(pkg-config --variable=libdir sonde)
echo 'let n = 0; while n < 99 { n = n + 1; } print n;' >count.tiny
echo 'local n = 0 for i = 1, 99 do n = n + 1 end print(n)' >count.lua

expect_compiled 99 "$prefix/bin/sonde" run count.lua
expect_compiled 99 valgrind --quiet --error-exitcode=99 "$prefix/bin/sonde" run count.lua
ln -s "$prefix/bin/sonde-lua" lua
expect_compiled 99 ./lua count.lua
interpreter=$("$prefix/bin/sonde" run -e 'print(arg[0])')
[[ $interpreter == /* && $interpreter -ef lua ]] || fail "the interpreter in arg is $interpreter"
MANWIDTH=200 man --warnings -l "$prefix/share/man/man1/sonde-lua.1" >manual 2>messages
if ! grep -q LUA_INIT manual || [[ -s messages ]]; then
  fail "the manual page of sonde-lua: $(<messages)"
fi

# A host that is built against stock Lua.
gcc -O2 -D_GNU_SOURCE "$project"/tests/hosts/scripted_host/{commands,linked_main}.c -o host \
  -I/usr/include/lua5.4 -llua5.4
expect_compiled 99 env LD_LIBRARY_PATH="$libdir/sonde" ./host open file=count.lua
[[ $("$prefix/bin/sonde" exec --coverage -- ./host open file=count.lua 2>&1) == *100.0%* ]] ||
  fail "the installed sonde exec does not measure a host"
if ((EUID == 0)); then # only root can give a file to another group
  gcc -O2 -D_GNU_SOURCE "$project"/tests/hosts/scripted_host/{commands,linked_main}.c -o setgid-host \
    -I/usr/include/lua5.4 -llua5.4 -Wl,-rpath,"$libdir/sonde"
  expect_compiled 99 ./setgid-host open file=count.lua
  chgrp nogroup setgid-host
  chmod g+s setgid-host
  output=$(SONDE_OPTIONS=--coverage ./setgid-host open file=count.lua 2>&1)
  [[ $output == 99 ]] || fail "a setgid host applies SONDE_OPTIONS: $output"
fi

cp -a "$prefix" 'with space'
expect_compiled 99 'with space/bin/sonde' exec -- lua5.4 count.lua
MANWIDTH=200 man --warnings -l "$prefix/share/man/man1/sonde.1" >manual 2>messages
if ! grep -q -e '--compiler.log' manual || [[ -s messages ]]; then
  fail "the manual page: $(<messages)"
fi

links=0
for page in "$prefix"/share/doc/sonde/{README.md,docs/*.md}; do
  while read -r target; do
    [[ -e ${page%/*}/$target ]] || fail "$page has a dead link to $target"
    links=$((links + 1))
  done < <(grep -oP '\]\(\K[^):#]+(?=[)#])' "$page")
done
((links > 0)) || fail "the manual has no links"

for header in "$prefix"/include/sonde/*.h; do
  for compiler in 'gcc -xc -std=c23' 'g++ -xc++ -std=c++17'; do
    echo "#include <sonde/${header##*/}>" |
      $compiler -Wall -Wextra -pedantic -Werror -fsyntax-only -I"$prefix/include" -
  done
done

grep -how 'sonde_[a-z0-9_]*' "$prefix"/include/sonde/*.h | sort -u >public
# The upgrade script must replace only names that are gone, by names that exist.
rename_count=0
while read -r old new; do
  grep -qwF "$new" "$prefix"/include/sonde/*.h || fail "upgrade-0.2.sed produces the unknown name $new"
  if grep -qwF "$old" "$prefix"/include/sonde/*.h; then fail "a header still mentions $old"; fi
  rename_count=$((rename_count + 1))
done < <(sed -nE 's|^s/\\b(\w+)\\b/(\w+)/g$|\1 \2|p' "$prefix/share/doc/sonde/docs/upgrade-0.2.sed")
((rename_count > 0)) || fail "upgrade-0.2.sed renames nothing"

nm -g --defined-only --format=just-symbols "$libdir"/*.a >exported
nm -D --defined-only --format=just-symbols "$libdir"/*.so >>exported
grep -qx sonde_engine_new exported || fail "nm lists nothing"
leaked=$(grep -v -e '^luaL\?_' -e '^luaopen_' -e ':$' -e '^$' exported | grep -vxFf public || true)
[[ -z $leaked ]] || fail "private symbols are exported: $leaked"

read -ra flags < <(pkg-config --cflags --libs sonde-lua sonde-tools)
gcc "$examples/embed/main.c" "${flags[@]}" -Wl,-rpath,"$libdir" -o embed-shared
expect_compiled 4500 ./embed-shared "$examples/embed/shop.lua"
expect_compiled 4500 valgrind --quiet --error-exitcode=99 ./embed-shared "$examples/embed/shop.lua"
echo '#include <sonde/engine.h>
int main() { sonde_engine_delete(nullptr); }' | g++ -xc++ - "${flags[@]}" -o from-c++

make -s -C "$examples/tiny-launcher"
expect_compiled 99 "$examples/tiny-launcher/tiny" run count.tiny

"$examples/tiny-launcher/tiny" check count.tiny >report || fail "$(<report)"

configure_and_build "$examples/embed" found-embed -DCMAKE_PREFIX_PATH="$prefix"
expect_compiled 4500 found-embed/embed "$examples/embed/shop.lua"
configure_and_build "$examples/tiny-launcher" found-tiny -DCMAKE_PREFIX_PATH="$prefix"
expect_compiled 99 found-tiny/tiny run count.tiny

# FetchContent needs a repository. This one has the working tree, uncommitted changes included.
git init -q -b main repository
tar -C "$project" -c --exclude='./build*' --exclude=./.git --exclude=node_modules . | tar -C repository -x
git -C repository add -A
git -C repository -c user.name=test -c user.email=test@example.invalid commit -qm Snapshot
configure_and_build "$examples/embed" fetched -DSONDE_GIT="file://$scratch/repository"
expect_compiled 4500 fetched/embed "$examples/embed/shop.lua"
[[ -z $(find fetched -name 'sonde-tests*') ]] || fail "FetchContent has the tests"

cpack --config "$build/CPackConfig.cmake" -B deb >log 2>&1 || fail "$(<log)"
depends=$(dpkg-deb --field deb/*.deb Depends)
for needed in libc6 libffi8 libllvm22; do
  [[ $depends == *$needed* ]] || fail "the .deb depends only on $depends"
done
if dpkg-deb --field deb/*.deb Depends Provides Replaces Conflicts | grep lua5; then
  fail "the .deb has a relationship to a package of stock Lua"
fi
dpkg-deb --raw-extract deb/*.deb unpacked
if grep -s liblua unpacked/DEBIAN/{shlibs,symbols}; then fail "the .deb claims to provide liblua5.4"; fi
shadowing=$(find unpacked \( -name 'liblua*' -o -name lua -o -name lua5.4 -o -name 'ld.so.conf*' \) \
  -not -type d -not -path '*/lib*/sonde/*')
[[ -z $shadowing ]] || fail "the .deb shadows stock Lua: $shadowing"
library=$(find "$PWD/unpacked" -name liblua5.4.so.0)
expect_compiled 99 env LD_LIBRARY_PATH="${library%/*}" ./host open file=count.lua
expect_compiled 99 unpacked/usr/bin/sonde run count.lua
