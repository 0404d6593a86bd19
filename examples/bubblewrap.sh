#!/bin/sh
# Runs a command in bubblewrap, with the current folder as its workspace:
#
#     bubblewrap.sh COMMAND [ARGUMENT...]
#
# The command sees the system's programs and the workspace. It has an empty home, no network and
# none of your variables. What your git, shell, editor and agents would run from the workspace is
# read-only. Start it as an ordinary user.
set -eu

refuse() {
	echo "bubblewrap.sh: $1" >&2
	exit 2
}

[ $# -gt 0 ] || refuse "name a command to run"
bwrap=$(command -v bwrap) || refuse "bwrap is not installed"
workspace=$(pwd -P)
case $(realpath -m "$HOME")/ in
"${workspace%/}"/*) refuse "$workspace holds your home folder; start in a project's folder" ;;
esac

newline='
'
# The lists below have a path a line.
IFS=$newline
set -f

# hooks lists what the host acts on. Add the scripts that your hooks and MCP servers run.
hooks() {
	printf '%s\n' .git .envrc .vscode .mcp.json .claude .codex
	[ ! -e "$HOME/.gemini" ] || echo .gemini
	[ ! -e "$HOME/.cursor" ] || echo .cursor
	[ ! -e "$HOME/.copilot" ] || echo .github/hooks
	[ ! -e "$HOME/.config/zed" ] || echo .zed
	[ ! -e "$HOME/.config/opencode" ] || printf '%s\n' .opencode opencode.json opencode.jsonc
	find . -name "*$newline*" -prune -exec echo /unlisted \; -o -name .git -prune -print -o \( -name node_modules -o -name site-packages \) \
		-prune -exec find {} -name .git -prune -print \; -o \( -name .envrc -o -name .vscode -o -name .mcp.json -o -name .claude -o -name .codex \
		-o -name .gemini -o -name .cursor -o -name .opencode -o -name 'opencode.json*' -o -name .zed -o -name .idea -o -name '.devcontainer*' \
		-o -name '*mise.toml' -o -name .pre-commit-config.yaml -o -name lefthook.yml -o -name .hg -o -name .gitmodules -o -path '*/.github/hooks' \) -prune -print |
		while read -r found; do
			echo "$found"
			[ "${found##*/}" = .git ] || continue
			# Husky's stubs in .husky/_ run the scripts above them. A submodule counts before it is checked out.
			git -C "${found%/*}" config --path core.hooksPath 2>/dev/null | sed "s|/_/*\$||" | within "${found%/*}"
			git config -f "${found%/*}/.gitmodules" --get-regexp '\.path$' 2>/dev/null | cut -d' ' -f2- | within "${found%/*}" |
				while read -r module; do [ -e "$module/.git" ] || echo "$module"; done
		done
	echo "$PATH" | tr : '\n' | while read -r folder; do
		if [ -e "$folder/../pyvenv.cfg" ] || [ "${folder%/node_modules/.bin}" != "$folder" ]; then echo "${folder%/*}"; else echo "$folder"; fi
	done
	echo "$0"
}

within() { while read -r path; do case $path in /*) echo "$path" ;; *) echo "$1/$path" ;; esac done; }

# The options are built from last to first, so the deepest paths come first.
set -- --remount-ro / --chdir "$workspace" -- "$@"
hooks=$(hooks)
case $newline$hooks$newline in *"$newline/unlisted$newline"*) refuse "a name in the workspace has a line break" ;; esac
above=
# shellcheck disable=SC2086 # $hooks is a list of lines
for path in $(realpath -ms -- $hooks | sort -ru); do
	case $path in "$workspace"/*) ;; *) continue ;; esac
	# A mount needs something to cover. An empty folder means nothing to git, and it has to stay:
	# removing it would uncover the path in every sandbox that is still running.
	[ -e "$path" ] || [ -L "$path" ] || mkdir -p "$path"
	[ "$(realpath -m "$path")" = "$path" ] || refuse "${path#"$workspace"/} is a link, which no mount can protect; put a copy in its place"
	set -- --ro-bind "$path" "$path" "$@"
	while path=${path%/*} && [ "$path" != "$workspace" ]; do above=$above$path$newline; done
done
# A folder above one of those must not be moved aside, and a mount point cannot be.
for path in $(printf %s "$above" | sort -ru); do set -- --bind "$path" "$path" "$@"; done

set -- --proc /proc --dev /dev --tmpfs /tmp --tmpfs "$HOME" --bind "$workspace" "$workspace" "$@"
for path in /usr /bin /sbin /lib /lib64 /etc/alternatives /etc/ld.so.cache /etc/passwd /etc/group; do
	set -- --ro-bind-try "$path" "$path" "$@"
done

# With --clearenv in place of env -i, your variables could still be read in /proc/1/environ.
exec env -i PATH=/usr/local/bin:/usr/bin:/bin HOME="$HOME" TERM="${TERM:-dumb}" LANG=C.UTF-8 \
	"$bwrap" --unshare-all --die-with-parent --new-session --cap-drop ALL "$@"
