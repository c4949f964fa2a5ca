#!/usr/bin/env bash
# Installs paygrid as a user would, from the .deb and with "go install", and runs the demo with each,
# outside the checkout. "go install" gets the last commit; the .deb has the working tree.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
module=$(cd "$checkout" && go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

demo() {
	"$1" version
	"$1" demo --payments 400
}

echo "== the .deb"
"$checkout/deploy/dist.sh" dist "linux/$(go env GOARCH)"
(cd dist && sha256sum --check --quiet SHA256SUMS)
dpkg-deb --extract dist/*.deb root
if ldd root/usr/bin/paygrid >/dev/null 2>&1; then
	echo "the binary is not static" >&2
	exit 1
fi
root/usr/bin/paygrid config check root/etc/paygrid/grid.yaml
demo root/usr/bin/paygrid

echo "== go install (at ${SECONDS}s)"
git clone --quiet --bare "$checkout" paygrid.git
# The flags are those of dist.sh, so that only this module's own packages are compiled again.
GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/paygrid.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
	GOPRIVATE=${module%/*} GOBIN=$work/bin CGO_ENABLED=0 go install -trimpath "$module/cmd/paygrid@$(git -C paygrid.git rev-parse HEAD)"
demo bin/paygrid
echo "== both ran the demo (at ${SECONDS}s)"
