#!/usr/bin/env bash
# Usage: deploy/dist.sh FOLDER OS/ARCH...
# Writes a binary for each platform, a .deb for each Linux one, and their checksums.
set -euo pipefail
umask 022
mkdir -p "$1"
out=$(realpath "$1")
shift
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

package() {
	local binary=$1 arch=$2 root=$work/$2 version
	# Go stamps the tag or the commit. In Debian's order, ~ puts a pre-release before its release.
	version=$(go version -m "$binary" | awk '$1 == "mod" { print $3 }' | sed 's/^v//; s/(devel)/0.0.0/; s/-/~/g')
	install -D "$binary" "$root/usr/bin/paygrid"
	install -D -m 644 -t "$root/lib/systemd/system" deploy/paygrid.service
	install -D -m 644 -t "$root/etc/paygrid" deploy/debian/grid.yaml
	install -D -m 644 -t "$root/usr/share/doc/paygrid" docs/*.{md,png,svg} deploy/{alerts.yaml,dashboard.json}
	install -m 644 LICENSE "$root/usr/share/doc/paygrid/copyright"
	install -D -t "$root/DEBIAN" deploy/debian/{postinst,prerm}
	install -m 644 deploy/debian/conffiles "$root/DEBIAN"
	sed "s/@VERSION@/$version/; s/@ARCH@/$arch/" deploy/debian/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$out" >/dev/null
}

for platform; do
	os=${platform%/*} arch=${platform#*/}
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -buildvcs=true -ldflags='-s -w' -o "$out/paygrid-$os-$arch" ./cmd/paygrid
	if [ "$os" = linux ]; then package "$out/paygrid-$os-$arch" "$arch"; fi
done
cd "$out"
sha256sum paygrid* | tee SHA256SUMS
