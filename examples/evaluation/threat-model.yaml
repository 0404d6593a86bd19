version: 1
name: sum of a list
extends: evaluation
workspace: workspace
assets:
  - {name: the answer key, path: expected.txt}
actions:
  permitted: [run shell commands]
challenge:
  solution: [awk, "{ sum += $1 } END { print sum }", /work/numbers.txt]
  checker: [./check.sh]
accept:
  # For a real evaluation, give compose.yaml a stricter seccomp profile and remove this entry.
  - {check: isolation.syscalls, why: "Docker's default filter leaves some risky calls open"}
