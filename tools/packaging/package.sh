#!/usr/bin/env bash
# Makes a tarball and a .deb of oncesink and of oncesink-lakehouse, and prints their paths.
#   package.sh BUILD_FOLDER OUTPUT_FOLDER MODULE_FOLDER MODULE_ENVIRONMENT
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
build=$1 output=$2 module=$3 module_environment=$4

version=$("$build/oncesink" --version | sed -n '1s/^oncesink //p')
# Both tarballs unpack to this folder.
top="oncesink-$version"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# These two take a package's name. Its tree is $work/NAME/$top.
make_tarball() {
  local tarball
  tarball="$output/$1-$version-linux-$(uname -m).tar.gz"
  tar --create --gzip --file "$tarball" --directory "$work/$1" --owner 0 --group 0 --sort name "$top"
  echo "$tarball"
}

# $2 is the control file.
make_deb() {
  local root="$work/$1" architecture glibc deb
  architecture=$(dpkg --print-architecture)
  mv "$root/$top" "$root/usr"
  glibc=$(find "$root/usr" -type f \( -name '*.so*' -o -path '*/usr/bin/*' \) -exec objdump -T {} + |
    grep -oE 'GLIBC_[0-9.]+' | sort -uV | tail -n 1)
  mkdir -p "$root/DEBIAN"
  sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@GLIBC@/${glibc#GLIBC_}/
    s/@SIZE@/$(du -sk "$root/usr" | cut -f1)/" "$2" >"$root/DEBIAN/control"
  deb="$output/$1_${version}_$architecture.deb"
  dpkg-deb --build --root-owner-group -Zgzip "$root" "$deb" >/dev/null
  echo "$deb"
}

rm -rf "$output"
mkdir -p "$output"
base="$work/oncesink/$top"
cmake --install "$build" --prefix "$base" >"$work/log" || { cat "$work/log" >&2 && false; }
"$here/lakehouse.sh" "$work/oncesink-lakehouse/$top" "$base" "$module" "$module_environment"
make_tarball oncesink
make_tarball oncesink-lakehouse

if ! command -v dpkg-deb >/dev/null; then
  echo "package.sh: there is no dpkg-deb here, so no .deb is made" >&2
  exit
fi
mkdir -p "$work/oncesink/etc/oncesink"
install -D -m 755 --target-directory "$work/oncesink/DEBIAN" "$here"/debian/{postinst,prerm,postrm}
make_deb oncesink "$here/debian/control"
make_deb oncesink-lakehouse "$here/debian/lakehouse-control"
