#!/usr/bin/env bash
# Prints the licences of Go and of every module that is linked into rankd for
# $GOOS and $GOARCH, which must travel with the binary. Run it from the top of the checkout.
set -euo pipefail

printf '==== Go\n\n'
cat "$(go env GOROOT)/LICENSE"
go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/rankd | sort -u |
	while read -r module dir; do
		printf '\n==== %s\n\n' "$module"
		find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) -exec cat {} + | grep '' ||
			{ echo "$module has no licence file" >&2; exit 1; }
	done
