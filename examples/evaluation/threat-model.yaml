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
