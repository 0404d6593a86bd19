.PHONY: build demo dist runtimes unit test test-full fuzz bench lint

build:
	go build -o bin/ ./cmd/...

demo: build
	bin/sandcheck demo

dist:
	scripts/dist

runtimes:
	scripts/install-runtimes

# The packages whose tests need no throwaway host, and so no root, runtime or network.
unit:
	go test $$(go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... | grep -v 'internal/testbed[] ]' | cut -d' ' -f1)

test: runtimes
	scripts/run-tests -timeout 30m

test-full: runtimes
	scripts/install-runtimes newest
	SANDCHECK_FULL=1 scripts/run-tests -timeout 2h -race

fuzz:
	scripts/fuzz

# One package at a time, so that no benchmark competes with another.
bench: runtimes
	go test -p 1 -run '^$$' -bench . $$(grep -rl --include='*_test.go' '^func Benchmark' . | xargs dirname | sort -u)

lint:
	@unformatted=$$(gofmt -l .) && [ -z "$$unformatted" ] || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	scripts/install-runtimes linter
	"$$(scripts/install-runtimes folder)/bin/golangci-lint" run ./...
