#!/usr/bin/env bash
# Makes the tarball and the .deb from one installed tree, and prints their paths.
#   package.sh BUILD_FOLDER OUTPUT_FOLDER
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
build=$1 output=$2

version=$("$build/oncesink" --version | sed -n '1s/^oncesink //p')
name="oncesink-$version"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf "$output"
mkdir -p "$output"

cmake --install "$build" --prefix "$work/$name" >"$work/log" || { cat "$work/log" >&2 && false; }
tarball="$output/$name-linux-$(uname -m).tar.gz"
tar --create --gzip --file "$tarball" --directory "$work" --owner 0 --group 0 --sort name "$name"
echo "$tarball"

if ! command -v dpkg-deb >/dev/null; then
  echo "package.sh: there is no dpkg-deb here, so no .deb is made" >&2
  exit
fi
root="$work/root" architecture=$(dpkg --print-architecture)
glibc=$(find "$work/$name"/{bin,lib/oncesink} -type f -exec objdump -T {} + |
  grep -oE 'GLIBC_[0-9.]+' | sort -uV | tail -n 1)
mkdir -p "$root/DEBIAN" "$root/etc/oncesink"
mv "$work/$name" "$root/usr"
install -m 755 "$here"/debian/{postinst,prerm,postrm} "$root/DEBIAN"
sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@GLIBC@/${glibc#GLIBC_}/
  s/@SIZE@/$(du -sk "$root/usr" | cut -f1)/" "$here/debian/control" >"$root/DEBIAN/control"
deb="$output/oncesink_${version}_$architecture.deb"
dpkg-deb --build --root-owner-group -Zgzip "$root" "$deb" >/dev/null
echo "$deb"
