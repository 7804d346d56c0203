# `make check` is what CI runs.

NESTED := bench bridge
BROWSER := internal/inspect/browsertest
MODULES := . $(NESTED) $(BROWSER)
LINT_VERSION := 2.12.2

# A golangci-lint of that version on the PATH is used as it is. Otherwise it is built once.
LINT := $(shell golangci-lint version 2>/dev/null | grep -q 'version $(LINT_VERSION) ' && command -v golangci-lint)
ifeq ($(LINT),)
LINT := $(shell go env GOCACHE)-tools/golangci-lint-$(LINT_VERSION)/golangci-lint
endif
# The linter's cache names files by their paths, so one that is shared reports the findings of another checkout.
LINT_CACHE := $(shell go env GOCACHE)-tools/lint-cache-$(firstword $(shell pwd -P | cksum))
LINT_RUN = env GOLANGCI_LINT_CACHE=$(LINT_CACHE) $(LINT) run --allow-serial-runners --config $(CURDIR)/.golangci.yml

# The local control plane's program has a module of its own, which this unpacks.
IN_PROGRAM := go run ./internal/controlplane/inprogram

each = set -e; for module in $(1); do (cd $$module && echo "== $$module: $(2)" && $(2)); done

.PHONY: check test test-nested test-browser race vet lint tidy generate bench soak

check: test test-nested test-browser vet lint race
	$(MAKE) soak SOAK_DURATION=1m SOAK_SEED=1

test:
	go test -timeout 30m ./...

test-nested:
	@$(call each,$(NESTED),go test -timeout 30m ./...)

# It needs Chromium on the PATH, or in CHROMIUM.
test-browser:
	cd $(BROWSER) && go test -timeout 30m .

race:
	go test -race -timeout 30m ./...

# Faults against a real server, with the race detector. docs/soak.md describes it.
SOAK_DURATION ?= 20m
SOAK_SEED ?= 0
soak:
	go run -race ./internal/soak --duration $(SOAK_DURATION) --seed $(SOAK_SEED)

vet:
	@$(call each,$(MODULES),go vet ./...)
	$(IN_PROGRAM) go vet .

lint: $(LINT)
	@$(call each,$(MODULES),$(LINT_RUN))
	$(IN_PROGRAM) $(LINT_RUN)

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

tidy:
	@$(call each,$(MODULES),go mod tidy)

generate:
	@$(call each,$(MODULES),go generate ./...)

# Measures everything, and writes docs/performance.md and docs/scaling.md. TEMPLATES names a file of Pod templates.
bench:
	cd bench && go run . --all --docs ../docs $(if $(TEMPLATES),--templates $(abspath $(TEMPLATES)))
	cd bench && go run ./replicas --page ../docs/scaling.md
