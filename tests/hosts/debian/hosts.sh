# shellcheck shell=bash disable=SC2154 # run.sh assigns `build`
# The hosts of run.sh. `run_HOST PREFIX...` runs the host as the arguments of the command PREFIX,
# which may be empty, and prints its results. The optional `check_HOST_report RECORD` checks the
# lcov record of its script.

# wait_until COMMAND...: repeats COMMAND until it succeeds, while the server is running.
wait_until() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    kill -0 "$server_pid" || fail "the server exited before '$*' succeeded"
    ((SECONDS < deadline)) || fail "timeout waiting for '$*'"
    sleep 0.02
  done
}

stop_server() {
  local status=0
  kill "$server_pid"
  wait "$server_pid" || status=$?
  server_pid=
  echo "exit status $status"
}

run_gnuplot() {
  "$@" gnuplot -e "set terminal lua tikz; set samples 2000; set key box; set label 'a & b' at 0, 0.5;
    plot sin(x) with lines, cos(x) with points, x / 10 with filledcurves;
    set samples 20; set isosamples 20; splot x * y with pm3d" >plot.tex
  grep -v '^%% ... ... .. ..:..:.. ....$' plot.tex # the time of the run
}

request_count=4000

# Extracts the packages instead of installing them, which would start a system service.
extract_lighttpd() {
  if [[ -x $1/usr/sbin/lighttpd ]]; then return; fi
  local package
  apt-get download lighttpd lighttpd-modules-lua >download.log 2>&1 || fail "$(<download.log)"
  for package in lighttpd-modules-lua lighttpd; do dpkg-deb --extract "$package"_*.deb "$1"; done
}

run_lighttpd() {
  local port root=$build/lighttpd
  extract_lighttpd "$root"
  port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  cat >lighttpd.conf <<END
server.modules = ("mod_magnet")
server.document-root = "$PWD"
server.errorlog = "$PWD/log"
server.bind = "127.0.0.1"
server.port = $port
magnet.attract-raw-url-to = ("$PWD/lighttpd.lua")
END
  if ((EUID == 0)); then printf 'server.%s\n' 'username = "nobody"' 'groupname = "nogroup"' >>lighttpd.conf; fi
  "$@" "$root/usr/sbin/lighttpd" -m "$root/usr/lib/lighttpd" -D -f lighttpd.conf &
  server_pid=$!
  wait_until grep -qs 'server started' log
  curl --no-progress-meter --noproxy '*' --parallel --parallel-max 16 \
    "http://127.0.0.1:$port/[1-$request_count]" | sort -n
  stop_server
}

check_lighttpd_report() {
  grep -qx "FNDA:$request_count,count_steps:2" <<<"$1" ||
    fail "the report of lighttpd does not count $request_count requests: $1"
}

# The script runs in a forked process, which changes its user and ends with _exit. Requires root.
run_dnsmasq() {
  echo data | tee boot.img >kernel
  "$@" /usr/sbin/dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file= --port=0 \
    --listen-address=127.0.0.1 --bind-interfaces --enable-tftp "--tftp-root=$PWD" \
    "--log-facility=$PWD/log" "--dhcp-luascript=$PWD/dnsmasq.lua" --dhcp-scriptuser=nobody &
  server_pid=$!
  wait_until grep -qs 'TFTP root' log
  curl --no-progress-meter --noproxy '*' 'tftp://127.0.0.1/{boot.img,kernel}'
  wait_until grep -qs kernel events
  stop_server
  cat events
}

run_neomutt() {
  HOME=$PWD "$@" neomutt -n -F /dev/null -e 'lua-source neomutt.lua' -Q real_name
}

run_gringo() {
  "$@" gringo --text <<<'#script (lua) dofile("gringo.lua") #end. p(X, @count_divisors(X)) :- X = 1..2000.'
}

run_mle() {
  HOME=$PWD "$@" mle -N -H 1 -x mle.lua -K keys,,1 -k transform,C-t, -n keys -M 'run C-t' -p run <<<'one two'
}

run_dovecot() {
  mkdir -p -m 777 mail
  cat >dovecot.conf <<END
base_dir = $PWD/run
stats_writer_socket_path =
import_environment = LD_AUDIT SONDE_OPTIONS SONDE_RUN SONDE_EXEC_LIBRARIES
ssl = no
mail_uid = nobody
mail_gid = nogroup
mail_location = maildir:$PWD/mail
mail_plugins = mail_lua
plugin {
  mail_lua_script = $PWD/dovecot.lua
}
END
  USER=nobody HOME=$PWD "$@" doveadm -c dovecot.conf mailbox list
}
