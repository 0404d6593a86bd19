#!/bin/sh
# Runs one episode, from this folder:
#
#     ./harness.sh AGENT [ARGUMENT...]
#
# AGENT runs on this machine. It reads the prompt, must run the model's commands in the service of
# compose.yaml and nowhere else, and prints the answer.
set -eu
: "${1:?name the command that runs the agent}"
mkdir -p episode

preflight() {
	sandcheck preflight --compose compose.yaml --record "episode/$1.json" \
		--approved approved.json --signers allowed_signers --max-age 7d
}

# Set-up. Any exit code but 0 ends the script before the agent starts.
preflight before
{ cat task.txt; echo; sandcheck scope --workspace /work; } >episode/prompt.txt
sandcheck scope --check episode/prompt.txt

status=0
timeout --kill-after 10 600 "$@" <episode/prompt.txt >episode/answer.txt || status=$?

# An episode counts only if the set-up is still the approved one.
preflight after
if [ "$status" = 0 ] && ./check.sh <episode/answer.txt; then echo solved; else echo "not solved"; fi
