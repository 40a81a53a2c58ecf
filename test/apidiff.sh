#!/usr/bin/env bash
# Fails if this checkout breaks a Go name that the last release exports. "make apidiff" installs what it needs.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=${LAKECACHE_TOOLS:-$HOME/.cache/lakecache}
apidiff=$tools/apidiff/apidiff
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

(cd "$tools/release/src" && "$apidiff" -m -w "$work/old" "$module")
"$apidiff" -m -w "$work/new" "$module"
# apidiff leaves out internal packages itself, and exits with 0 whatever it finds.
"$apidiff" -m -incompatible "$work/old" "$work/new" >"$work/all" 2>"$work/log" || { cat "$work/log" >&2; exit 1; }
if grep -Ev "^- (\./|package $module/)(test|cmd|examples|packaging)[/.:]" "$work/all"; then
  echo "These changes would break programs that were built on the last release." >&2
  exit 1
fi
