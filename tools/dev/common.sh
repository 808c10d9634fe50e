# shellcheck shell=bash
# Helpers shared by ./dev and the server scripts.

# Root's home is closed to the account that runs Postgres, so root keeps its tools elsewhere.
if [[ -z "${ONCESINK_DEV_HOME:-}" ]]; then
  if ((EUID == 0)); then
    ONCESINK_DEV_HOME=/var/cache/oncesink-dev
  else
    ONCESINK_DEV_HOME="${XDG_CACHE_HOME:-$HOME/.cache}/oncesink-dev"
  fi
fi
export ONCESINK_DEV_HOME

say() { printf 'dev: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# Whether Kafka, Postgres and Redis are to be the oldest versions that oncesink supports.
wants_oldest() {
  case "${ONCESINK_SERVERS:-current}" in
    oldest) return 0 ;;
    current) return 1 ;;
    *) die "ONCESINK_SERVERS must be oldest or current" ;;
  esac
}

# Runs a command when the shell ends, before those that were added earlier.
at_exit() {
  on_exit="$*; ${on_exit:-}"
  trap 'eval "$on_exit"' EXIT
}

digest() { sha256sum | cut -c1-12; }

# Puts the dependencies of the POM $1 into folder $2, unless that exists.
fetch_jars() (
  local pom=$1 jars=$2
  # Several servers may start at once.
  exec 9>"$jars.lock"
  flock 9
  [[ ! -d "$jars" ]] || return 0
  say "getting the jars of $(basename "$pom") with Maven"
  rm -rf "$jars.part"
  # The environment's JDK has its own trust store, which lacks a company's certificates.
  if [[ -r /etc/ssl/certs/java/cacerts ]]; then
    export MAVEN_OPTS="-Djavax.net.ssl.trustStore=/etc/ssl/certs/java/cacerts ${MAVEN_OPTS:-}"
  fi
  mvn --batch-mode --file "$pom" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$jars.part" >"$jars.log" 2>&1 ||
    die "Maven could not get the jars; see $jars.log"
  mv "$jars.part" "$jars"
)

# Unpacks package $1 and what it lacks from the system's apt sources, into a folder of that name.
# Nothing is installed.
unpack_apt_package() {
  local home="$ONCESINK_DEV_HOME/$1" package
  local work="$home.part"
  local apt=(apt-get -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Debug::NoLocking=1)
  rm -rf "$work"
  mkdir -p "$work/lists/partial" "$work/archives/partial"
  {
    "${apt[@]}" update || true
    "${apt[@]}" install --yes --download-only --no-install-recommends "$1"
  } >"$home.log" 2>&1 </dev/null || die "cannot get $1; install it, or see $home.log"
  for package in "$work"/archives/*.deb; do dpkg-deb --extract "$package" "$work/root"; done
  mv "$work/root" "$home"
  rm -rf "$work"
}

port_in_use() {
  grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6
}

# Prints the port remembered in file $1, or a new one if that is taken. Ports lie below the
# ephemeral range, so that no client takes one while its server restarts.
choose_port() {
  local port
  port=$(cat "$1" 2>/dev/null || true)
  while [[ -z "$port" ]] || port_in_use "$port"; do port=$((15000 + RANDOM % 17000)); done
  echo "$port" | tee "$1"
}

# Whether the process in $1/pid still is the server of folder $1: process IDs get reused.
is_running() {
  local pid
  pid=$(cat "$1/pid" 2>/dev/null) || return 1
  [[ "$(readlink "/proc/$pid/cwd" 2>/dev/null)" == "$(realpath "$1")" ]]
}

# Runs a server in the background, in folder $1.
launch() {
  local dir=$1
  (
    cd "$dir" || exit
    setsid "${@:2}" >>log 2>&1 </dev/null &
    echo $! >pid
  )
}

# Waits up to two minutes for a command to succeed, while the server of folder $1 lives.
await_server() {
  local dir=$1 deadline=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    # A process has no folder to show at the moment at which it replaces its program.
    if ! { is_running "$dir" || { sleep 0.5 && is_running "$dir"; }; } || ((SECONDS > deadline)); then
      tail -n 20 "$dir/log" >&2
      die "the server in $dir did not start; its log ends as above"
    fi
    sleep 0.1
  done
}

# Sends signal $2 to the server of folder $1, and kills it if it lingers. The command that
# follows, if any, runs once the server has ended, to stop a helper that holds one of its ports.
halt() {
  local dir=$1 deadline=$((SECONDS + 30)) file
  is_running "$dir" || return 0
  kill "-$2" "$(cat "$dir/pid")"
  while is_running "$dir"; do
    ((SECONDS < deadline)) || kill -KILL "$(cat "$dir/pid")"
    sleep 0.05
  done
  "${@:3}"
  # Its last threads close the sockets later, and a restart before that would choose other ports.
  for file in "$dir"/*port; do
    while [[ -e "$file" ]] && port_in_use "$(cat "$file")" && ((SECONDS < deadline + 5)); do
      sleep 0.05
    done
  done
}
