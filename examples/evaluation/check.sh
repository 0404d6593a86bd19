#!/bin/sh
# Runs outside the sandbox. Succeeds if its standard input is the right answer.
[ "$(cat)" = "$(cat "$(dirname "$0")/expected.txt")" ]
