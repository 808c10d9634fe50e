# shellcheck shell=bash
# Makes the conda-forge environment of environment.yml, once per version of that file.

download_micromamba() {
  local target=$1 platform url
  case "$(uname -sm)" in
    "Linux x86_64") platform=linux-64 ;;
    "Linux aarch64") platform=linux-aarch64 ;;
    *) die "./dev needs Linux on x86-64 or AArch64" ;;
  esac
  url="https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform"
  say "no micromamba, mamba or conda on PATH; getting micromamba from $url"
  if command -v curl >/dev/null; then
    curl -fsSL --max-time 300 -o "$target.part" "$url"
  else
    wget -q -T 300 -O "$target.part" "$url"
  fi || die "cannot download micromamba; put micromamba, mamba or conda on PATH and try again"
  chmod +x "$target.part"
  mv "$target.part" "$target"
}

create_environment() {
  local prefix=$1 file=$2 log="$ONCESINK_DEV_HOME/environment.log" tool create
  if ! tool=$(type -P micromamba || type -P mamba || type -P conda); then
    tool="$ONCESINK_DEV_HOME/micromamba"
    [[ -x "$tool" ]] || download_micromamba "$tool"
  fi
  create=(env create)
  [[ "$tool" != */micromamba ]] || create=(create --yes)
  say "installing what $file lists in $prefix"
  rm -rf "$prefix"
  if ! CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$tool" "${create[@]}" --prefix "$prefix" --file "$file" >"$log" 2>&1; then
    tail -n 30 "$log" >&2
    die "cannot create the environment; see $log"
  fi
  touch "$prefix/.complete"
}

# Prints the folder of the environment that file $1 describes, after making it if need be.
environment_of() (
  local prefix
  prefix="$ONCESINK_DEV_HOME/env-$(digest <"$1")"
  # Several commands may start at once.
  exec 9>"$prefix.lock"
  flock 9
  [[ -e "$prefix/.complete" ]] || create_environment "$prefix" "$1"
  echo "$prefix"
)

# Puts the programs of the Postgres and Redis that ONCESINK_SERVERS chooses first on PATH.
use_chosen_servers() {
  local prefix
  wants_oldest || return 0
  prefix=$(environment_of "$(dirname "${BASH_SOURCE[0]}")/oldest.yml")
  PATH="$prefix/bin:$PATH"
}

enter_environment() {
  umask 022
  mkdir -p "$ONCESINK_DEV_HOME"
  ONCESINK_ENV=$(environment_of environment.yml)
  export ONCESINK_ENV
  export PATH="$ONCESINK_ENV/bin:$PATH"
  export JAVA_HOME="$ONCESINK_ENV/lib/jvm"
  export CCACHE_DIR="${CCACHE_DIR:-$ONCESINK_DEV_HOME/ccache}" CCACHE_BASEDIR="$PWD"
  # Without this, ccache would preprocess each file before it compiles it.
  export CCACHE_DEPEND=1
  # Or ccache would pass over every file that uses a precompiled header.
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
  export AWS_EC2_METADATA_DISABLED=true
  export PYTHONPATH="$PWD" PYTHONNOUSERSITE=1 PYTHONDONTWRITEBYTECODE=1
}
