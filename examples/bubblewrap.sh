#!/bin/sh
# Runs a command in bubblewrap, with the current folder as its workspace:
#
#     bubblewrap.sh COMMAND [ARGUMENT...]
#
# The command sees the system's programs and the workspace. It has an empty home, no network and
# none of your variables. Start it as an ordinary user.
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

# The options are built from last to first.
set -- --remount-ro / --chdir "$workspace" -- "$@"
# Your git, shell, editor and agents run what these hold, outside the sandbox.
for name in .git .envrc .vscode .mcp.json .claude .codex; do
	[ ! -L "$name" ] || refuse "$name is a link, which no mount can protect; put a copy in its place"
	# A mount needs something to cover. An empty folder means nothing to git, and it has to stay:
	# removing it would uncover the path in every sandbox that is still running.
	[ -e "$name" ] || mkdir -p "$name"
	set -- --ro-bind "$workspace/$name" "$workspace/$name" "$@"
done
system=
for path in /usr /bin /sbin /lib /lib64 /etc/alternatives /etc/ld.so.cache /etc/passwd /etc/group; do
	system="$system --ro-bind-try $path $path"
done

# With --clearenv in place of env -i, your variables could still be read in /proc/1/environ.
# shellcheck disable=SC2086 # $system is a list of words
exec env -i PATH=/usr/local/bin:/usr/bin:/bin HOME="$HOME" TERM="${TERM:-dumb}" LANG=C.UTF-8 \
	"$bwrap" --unshare-all --die-with-parent --new-session --cap-drop ALL \
	$system --proc /proc --dev /dev --tmpfs /tmp --tmpfs "$HOME" \
	--bind "$workspace" "$workspace" "$@"
