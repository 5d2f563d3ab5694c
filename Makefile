# promtsd needs no C compiler.
export CGO_ENABLED := 0

LINT_VERSION := v2.15.0
TOOLS        := $(HOME)/.cache/promtsd/bin
LINT         := $(TOOLS)/golangci-lint

# The packages that have tests tagged "integration".
INTEGRATION = $(sort $(dir $(shell grep -rl --include='*_test.go' '^//go:build integration' .)))

.PHONY: help build run demo test test-hbase test-matrix hbase bench lint release

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/promtsd.
	go build -o bin/promtsd ./cmd/promtsd

run: build ## Serve on the embedded store. Flags go in ARGS.
	bin/promtsd serve $(ARGS)

demo: build ## Start promtsd and a Prometheus that feeds it.
	@examples/demo.sh

test: ## Run every test that needs only Go.
	go test ./...

test-hbase: ## Run the tests that need HBase and other programs, which .ci/run lists.
	go test -tags integration -count 1 -p 2 -timeout 30m $(INTEGRATION)

test-matrix: ## Run the tests of every HBase release, of Kerberos and of durability.
	go test -tags integration -count 1 -timeout 30m ./tests/versions -all-versions
	go test -tags integration -count 1 -p 1 -timeout 30m ./tests/kerberos ./tests/durability

hbase: ## Start a local HBase to try things on. Needs Java 17 and Maven.
	go run ./tests/cluster/cmd/hbase $(ARGS)

bench: ## Compare with OpenTSDB, Prometheus and VictoriaMetrics. Flags go in ARGS.
	go run ./benchmarks $(ARGS)

lint: ## Run the linters.
	@go version -m $(LINT) 2>/dev/null | grep -q 'golangci-lint/v2.$(LINT_VERSION)' || \
		GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	$(LINT) run

release: ## Build the archives in dist/. VERSION defaults to git's description.
	.ci/release $(VERSION)
